backend: csv  # only curves.csv, which every run writes
