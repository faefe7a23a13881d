# @package _global_
defaults:
  - override /selector: covariance
  - override /codebook: rel17
  - override /reconstructor: lmmse

ports: {count: 32}
