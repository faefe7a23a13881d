# For scale=quick in the figure experiments: each stage gets about the same time.
defaults:
  - quick
  - _self_

selector: {epochs: 5}
codebook: {epochs: 16}
reconstructor: {epochs: 5}
