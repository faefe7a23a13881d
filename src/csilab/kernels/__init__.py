"""Measured fast paths, each beside a plain reference that reads like its equation."""
