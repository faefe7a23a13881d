# Learned by K-means. Behind selector=antennas: the clustering paper's beams, one index for each
# subband. Behind beamformed ports: a product quantizer of the coefficients, which is our extension.
_target_: csilab.codebooks.beams.kmeans.kmeans
bits: null # of each index, 1 to 14; null: 6 behind antennas, Type II's payload behind ports
distance: auto # chordal or euclidean; auto chooses on validation data, with DFT as one candidate
codeword: auto # centroid or steering; name both keys to get that variant with no choice
iterations: 100 # the most Lloyd iterations
tolerance: 1.0e-4 # stop once an iteration lowers the distortion by no more than this share
ports_per_index: 1 # behind ports: the coefficients that one index stands for
search: coherent # behind ports: how the UE reduces subbands, coherent, timed or eigenvector
