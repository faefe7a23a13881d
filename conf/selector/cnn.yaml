# The port selector of Ma et al. It also takes the groups padding and loss.
defaults:
  - override /reconstructor@_global_.reconstructor: residual

_target_: csilab.selectors.cnn.CnnSelector
labels: uplink  # the top P of the clean uplink, or of the downlink
rotation: wiener  # the rule that picks the rotation: strongest, paired, wiener or static
channels: [32, 64, 128, 256, 256]
strides: [[1, 1], [2, 1], [2, 2], [2, 2], [2, 2]]
