# Uses the covariance of the selector and the error of the quantizer.
_target_: csilab.reconstructors.lmmse.Lmmse
