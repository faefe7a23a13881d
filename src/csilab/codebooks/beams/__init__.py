"""Codebooks of 2^B beams, fixed or learned by K-means, and a K-means product quantizer."""
