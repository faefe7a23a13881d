# @package _global_
defaults:
  - override /selector: cnn
  - override /codebook: kmeans
  - override /reconstructor: none

ports: {count: 8}
