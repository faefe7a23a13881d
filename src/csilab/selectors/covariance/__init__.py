"""Selectors that estimate the downlink's space-frequency covariance and form ports from it."""
