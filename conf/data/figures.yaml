# For scale=quick in the figure experiments.
defaults:
  - quick
  - _self_

train_samples: 30720
