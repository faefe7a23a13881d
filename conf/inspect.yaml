defaults:
  - command
  - _self_
  - system: paper
  - channel: file
  - override hydra/job_logging: none

hydra:
  job:
    name: inspect
