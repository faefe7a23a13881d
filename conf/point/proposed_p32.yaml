# @package _global_
defaults:
  - override /selector: cnn
  - override /codebook: type2
  - override /reconstructor: residual

ports: {count: 32}
