# Unquantized coefficients: a bound, with no size in bits.
_target_: csilab.codebooks.ideal.Ideal
search: coherent  # timed or eigenvector
