# Adam at 3e-6 for 200 epochs, as in Ma et al. Their batch size is not known.
defaults:
  - quick
  - _self_

selector: {epochs: 200, learning_rate: 3.0e-6, shape: constant}
codebook: {epochs: 200}
reconstructor: {epochs: 200, learning_rate: 3.0e-6, shape: constant}
