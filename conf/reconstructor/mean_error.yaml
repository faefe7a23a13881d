# The report as it is, and its mean error covariance in training for the precoder.
_target_: csilab.reconstructors.mean_error.MeanError
