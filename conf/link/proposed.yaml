# @package _global_
# The link of Ma et al.
defaults:
  - override /selector: cnn
  - override /codebook: type2
  - override /reconstructor: residual
