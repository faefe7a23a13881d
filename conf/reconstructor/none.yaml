# The reported coefficients on their ports, and nothing more.
_target_: csilab.reconstructors.base.Reconstructor
