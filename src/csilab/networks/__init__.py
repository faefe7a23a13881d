"""Network backbones, padding and losses."""
