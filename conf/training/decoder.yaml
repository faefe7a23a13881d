defaults:
  - quick
  - _self_

reconstructor: {epochs: 9, batch_size: 1024, learning_rate: 5.0e-3, optimizer: muon, weight_decay: 0.05, clip: 1.0}
