"""Data modules and the Lightning side of training."""
