# An autoencoder of the port coefficients or, behind selector=antennas, of whole eigenvectors.
_target_: csilab.codebooks.evcsinet.EvCsiNet
bits: null  # for each index; null: 2
payload: null  # of a report, in bits; null: that of Type II
search: coherent  # timed or eigenvector
width: 256
depth: 2
