# Refines an unchanged report at the base station, and tells the precoder its own error.
_target_: csilab.reconstructors.decoder.Decoder
passes: 3
terms: 2  # pairs of filters in each pass
width: 256
depth: 2
uplink: true  # false: the report alone
error: true  # false: the precoder gets no error covariance
