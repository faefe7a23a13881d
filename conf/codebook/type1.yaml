# Type I single panel (TS 38.214 clause 5.2.2.2.1). Goes with selector=antennas.
_target_: csilab.codebooks.nr.type1.Type1
mode: 1  # 1: one beam for the band; 2: each subband picks one of four neighbors
rank: 1  # layers, 1 or 2
objective: sgcs  # what the UE maximizes: each layer's SGCS, or rate (one user's)
