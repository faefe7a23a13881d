# Every hardship at once. A key that you set yourself, such as snr.db, wins over the one here.
defaults:
  - ideal
  - _self_

resource_blocks: true
csi_rs_noise: true
pilot_overhead: true
sounding_budget: true
sounding_gain_db: 9.0
calibration_gain_db: 0.7
calibration_phase_deg: 5.0
timing_offset_ns: 130.0
uplink_timing_offset_ns: 130.0
reciprocity: tr38901
search: timed
regularization: auto
