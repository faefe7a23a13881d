"""Sources of channels: simulators and files."""
