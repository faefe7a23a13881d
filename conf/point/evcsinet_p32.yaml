# @package _global_
defaults:
  - override /selector: cnn
  - override /codebook: evcsinet
  - override /reconstructor: none

ports: {count: 32}
