# The two-stage quantizer of Ma et al.: 6 + 7P bits.
_target_: csilab.codebooks.type2.Type2
search: coherent  # or eigenvector: a UE that first takes each subband's eigenvector
wideband_bits: 5
amplitude_bits: 3
phase_bits: 4
