w: 0.01  # the choice of Ma et al.
