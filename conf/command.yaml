# @package _global_
# What every command shares.
defaults:
  - _self_

hydra:
  # To the microsecond, so that runs that start together get folders of their own.
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}_${hydra.job.name}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}_${hydra.job.name}_sweep
    subdir: ${hydra.job.num}
  # Hydra would overwrite .hydra/ in a reused folder before the command could refuse it.
  output_subdir: null
  help:
    header: "csilab-${hydra.job.name} takes Hydra overrides: group=option, group.key=value, and -m for a sweep."
    template: |
      ${hydra.help.header}

      $APP_CONFIG_GROUPS
      `--cfg job` prints every key with its value, and `--hydra-help` Hydra's own flags.
  job:
    chdir: false
  callbacks:
    sweep:
      _target_: csilab.commands.keeper.Keeper
