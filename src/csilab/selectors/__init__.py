"""Selectors: how the base station chooses CSI-RS ports from the uplink."""
