# The paper's world. docs/conditions.md explains each key.
resource_blocks: false  # true: channels, measurements and scores on each resource block
precoder_blocks: 2  # on resource blocks, a precoder is constant over this many
csi_rs_noise: false  # true: CSI-RS has the power of data, and so its noise; replaces snr.csi_rs_db
pilot_overhead: false  # true: rates are net of the resource elements that CSI-RS takes
pilot_period_slots: 5  # for the overhead
pilot_elements: null  # noisy CSI-RS has the energy of this many elements in a block; null: one a port
sounding_budget: false  # true: each uplink has the SNR of its own path loss; replaces snr.db
sounding_gain_db: 0.0  # added to that SNR
calibration_gain_db: 0.0  # the deviations of each antenna's error on the uplink
calibration_phase_deg: 0.0
timing_offset_ns: 0.0  # the UE's clock is off by up to this much
uplink_timing_offset_ns: 0.0  # and so is the base station's, on the uplink
timing: uniform  # extreme: each clock is early or late by the whole amount
reciprocity: null  # replaces channel.reciprocity
search: null  # replaces the coherent search of a UE behind beamformed ports
regularization: 0.0  # of zero-forcing, on estimates of unit norm; auto: each link's best
