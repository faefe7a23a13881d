# @package _global_
defaults:
  - override /selector: antennas
  - override /codebook: rel16
  - override /reconstructor: none

codebook: {param_combination: 7}
