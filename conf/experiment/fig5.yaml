# @package _global_
# Fig. 5 of Ma et al.: sum rate against P. Both links share the selector of each P, and
# Type II on those ports is a baseline of the proposed link.
defaults:
  - /scale: quick
  - /link: proposed

figures: fig5

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      ports.count: 16,32,48,64
      link: proposed,evcsinet
