"""Scoring links on many samples."""
