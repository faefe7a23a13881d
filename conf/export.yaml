defaults:
  - command
  - _self_
  - override hydra/job_logging: none

hydra:
  job:
    name: export

run: null  # a trained run's folder, or its link.ckpt
