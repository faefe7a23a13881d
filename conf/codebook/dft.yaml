# Steering vectors on a uniform grid, one index for each subband. Needs selector=antennas.
_target_: csilab.codebooks.beams.dft.Dft
bits: 6 # of each index, 1 to 14
grid: frequency # frequency: the DFT's columns; angle: even steps over 180°, as in the clustering paper
