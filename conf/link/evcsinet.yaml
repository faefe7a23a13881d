# @package _global_
# Their autoencoder baseline, on the same ports and with as many bits.
defaults:
  - override /selector: cnn
  - override /codebook: evcsinet
  - override /reconstructor: none
