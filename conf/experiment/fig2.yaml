# @package _global_
# Fig. 2 of Ma et al.: port power by epoch, for each padding and loss.
defaults:
  - /scale: quick
  - override /reconstructor: none

figures: fig2

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      padding: circular,zero
      loss: focal,bce
