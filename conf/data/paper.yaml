defaults:
  - quick
  - _self_

train_samples: 102400
test_samples: 10240
