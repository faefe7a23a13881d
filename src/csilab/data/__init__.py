"""The splits of a source of channels, their cache, and their batches."""
