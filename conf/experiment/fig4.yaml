# @package _global_
# Fig. 4 of Ma et al.: sum rate by epoch for each w, behind one selector.
# auto is the residual's mean amplitude, and null removes the shortcut.
defaults:
  - /scale: quick

figures: fig4

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      shortcut.w: 0.0005,0.005,0.01,0.02,auto,0.5,null
