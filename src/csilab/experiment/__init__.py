"""What a config means: its parts, stages and baselines, and its identity."""
