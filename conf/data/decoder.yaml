defaults:
  - quick
  - _self_

train_samples: 384000
