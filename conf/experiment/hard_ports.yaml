# @package _global_
# The shipped covariance network under hard conditions, with a decoder trained behind its ports.
defaults:
  - override /conditions: hard
  - override /selector: covariance
  - override /codebook: rel17
  - override /reconstructor: decoder
  - override /snr: fixed
  - override /training: hard_ports

init: builtin:covariance
