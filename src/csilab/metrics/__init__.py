"""Scores of an estimate against the true downlink."""
