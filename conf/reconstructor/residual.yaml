# The reconstructor of Ma et al. It also takes the groups padding and shortcut.
_target_: csilab.reconstructors.residual.Residual
channels: [32, 64, 128, 256, 256]
strides: [[1, 1], [2, 1], [2, 2], [2, 2], [2, 2]]
