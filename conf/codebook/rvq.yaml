# Random isotropic beams, one index for each subband. Needs selector=antennas.
_target_: csilab.codebooks.beams.rvq.Rvq
bits: 6 # of each index, 1 to 14
seed: 0 # draws the beams
