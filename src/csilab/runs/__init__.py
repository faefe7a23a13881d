"""The commands, and what they share: configs, folders, tracking and checkpoints."""
