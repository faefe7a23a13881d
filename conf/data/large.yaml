defaults:
  - quick
  - _self_

train_samples: 384000
test_samples: 10240
