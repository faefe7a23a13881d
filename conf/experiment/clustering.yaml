# @package _global_
# Fit and score one narrowband, single-polarized codebook, as in the clustering paper.
defaults:
  - override /system: linear
  - override /channel: rays
  - override /snr: downlink
  - override /selector: antennas
  - override /codebook: kmeans
