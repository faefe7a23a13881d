# @package _global_
# Figs. 2-4 of the clustering paper: rate against SNR for three spreads and four array sizes.
defaults:
  - override /system: linear
  - override /channel: rays
  - override /snr: downlink
  - override /selector: antennas
  - override /codebook: kmeans

figures: clustering

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      channel.spread_deg: 30,60,180
      system.horizontal: 8,16,32,64
      codebook.bits: 4
