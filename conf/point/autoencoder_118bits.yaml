# @package _global_
defaults:
  - override /selector: antennas
  - override /codebook: evcsinet
  - override /reconstructor: none

codebook: {payload: 118}
