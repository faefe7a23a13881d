# One schedule for each stage that trains a network. shape is one_cycle or constant.
selector: {epochs: 5, batch_size: 256, learning_rate: 2.0e-3, shape: one_cycle, weight_decay: 0.0, clip: null}
codebook: {epochs: 30, batch_size: 256, learning_rate: 3.0e-3, shape: one_cycle, weight_decay: 0.0, clip: null}
reconstructor: {epochs: 10, batch_size: 256, learning_rate: 2.0e-3, shape: one_cycle, weight_decay: 0.0, clip: null}
# The reconstructor's second stage, on mse_weight × MSE less the sum rate.
sum_rate: {epochs: 0, batch_size: 320, learning_rate: 1.0e-3, shape: one_cycle, weight_decay: 0.0, clip: null}
mse_weight: 100.0
