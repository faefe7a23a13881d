# @package _global_
defaults:
  - override /selector: antennas
  - override /codebook: type1
  - override /reconstructor: none

codebook: {mode: 1}
