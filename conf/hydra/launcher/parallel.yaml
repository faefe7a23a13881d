# A sweep's jobs side by side on this machine. Needs the extra csilab[joblib].
defaults:
  - joblib

n_jobs: 2  # each process holds its own training split, and gets its share of the cores
batch_size: "1"
