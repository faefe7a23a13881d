# @package _global_
defaults:
  - override /selector: paired
  - override /codebook: rel17
  - override /reconstructor: none

codebook: {param_combination: 5}
