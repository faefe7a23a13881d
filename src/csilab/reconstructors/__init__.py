"""Reconstructors: how the base station turns a decoded report into a channel."""
