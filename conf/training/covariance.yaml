defaults:
  - quick
  - _self_

selector: {epochs: 8, batch_size: 128, learning_rate: 3.0e-3, optimizer: muon, weight_decay: 0.01, clip: 1.0}
reconstructor: {epochs: 4, batch_size: 128, learning_rate: 2.0e-3, optimizer: muon, weight_decay: 0.01, clip: 1.0}
