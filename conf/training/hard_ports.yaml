defaults:
  - decoder
  - _self_

selector: {epochs: 0}
reconstructor: {epochs: 3, batch_size: 512}
