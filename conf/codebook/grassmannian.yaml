# A line packing, one index for each subband. Needs selector=antennas.
_target_: csilab.codebooks.beams.grassmannian.Grassmannian
bits: 6 # of each index, 1 to 10
