# @package _global_
defaults:
  - override /selector: covariance
  - override /codebook: rel17
  - override /reconstructor: lmmse
  - override /snr: fixed  # trained at the SNR of the test, like the other points
  - override /training: covariance

ports: {count: 16}
