# One schedule for each stage that trains a network.
selector: &schedule
  epochs: 5
  batch_size: 256
  learning_rate: 2.0e-3
  shape: one_cycle  # or constant
  optimizer: adam  # or muon
  weight_decay: 0.0
  clip: null  # a bound on the gradient's norm
codebook: {<<: *schedule, epochs: 30, learning_rate: 3.0e-3}
reconstructor: {<<: *schedule, epochs: 10}
# The reconstructor's second stage, on mse_weight × MSE less the sum rate.
sum_rate: {<<: *schedule, epochs: 0, batch_size: 320, learning_rate: 1.0e-3}
mse_weight: 100.0
