# A sweep as one SLURM job array. Needs the extra csilab[slurm], and a shared file system.
defaults:
  - submitit_slurm

partition: null  # null: the cluster's default
cpus_per_task: 4
mem_gb: 16
gpus_per_node: null
timeout_min: 240
max_num_timeout: 10  # a job that runs out of time is queued again, and resumes
array_parallelism: 16
