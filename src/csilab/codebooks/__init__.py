"""Codebooks: how the UE turns what it measures into bits, and back."""
