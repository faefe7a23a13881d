# The two-stage quantizer of Ma et al.: 6 + 7P bits.
_target_: csilab.codebooks.type2.Type2
search: coherent  # the UE trusts its clock; timed: it looks for its timing; or eigenvector
wideband_bits: 5
amplitude_bits: 3
phase_bits: 4
