# @package _global_
# The full recipe of Ma et al. It wants a GPU.
defaults:
  - override /data: paper
  - override /training: paper
  - override /shortcut: paper
