"""Figures of a run, and those of the papers."""
