"""The parts of `csilab-report`."""
