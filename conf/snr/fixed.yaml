# Each SNR is a sample's mean power per element over the noise power per element.
db: 5.0  # the uplink's, at test
low_db: null  # a range for the uplink in training and validation; null: db
high_db: null
csi_rs_db: null  # of CSI-RS at the cell's whole power; null: no noise; budget: each user's own
downlink_db: null  # replaces the link budget in every rate
noise_error_db: 0.0  # by how much the base station overestimates its noise power
