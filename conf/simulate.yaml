defaults:
  - command
  - _self_
  - system: paper
  - channel: uma
  - conditions: ideal
  - trainer: auto
  - override hydra/job_logging: none

hydra:
  job:
    name: simulate

num_samples: 10000
seed: 0  # its channels never coincide with those of a training, validation or test split
same_draws: false  # true: files of one seed share their random numbers, whatever their settings
output: null  # a .npz, .mat or .h5 file; null writes pairs.npz into the run's folder
