# @package _global_
# Figs. 2 to 5 with three seeds, sized for two CPU cores.
defaults:
  - override /data: figures
  - override /training: figures
  - override /shortcut: auto
