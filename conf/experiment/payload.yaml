# @package _global_
# SGCS and sum rate against payload bits. Each point is one link at one size, from conf/points.yaml.
# The paper's Type II is a baseline of the points that have ports.
defaults:
  - /scale: quick
  - /point: type1_mode1

figures: payload

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      point: glob(*)
