defaults:
  - command
  - _self_
  - system: paper
  - channel: file
  - conditions: ideal
  - override hydra/job_logging: none

hydra:
  job:
    name: inspect
