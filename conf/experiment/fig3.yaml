# @package _global_
# Fig. 3 of Ma et al.: sum rate against uplink SNR, with one selector for each SNR.
# snr=mixed trains a single selector for all of them.
defaults:
  - /scale: quick
  - override /reconstructor: none

figures: fig3

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      snr.db: -5,0,5,10,15
