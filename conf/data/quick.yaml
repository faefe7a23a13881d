# For a file, the sizes only cap its parts.
train_samples: 61440
val_samples: 2560
test_samples: 5120
seed: 0
