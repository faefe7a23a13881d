# Every hardship at once. Add snr=link_budget for noisy CSI-RS and each user's own uplink.
defaults:
  - ideal
  - _self_

timing_offset_ns: 130.0
pilot_overhead: true
regularization: 0.03  # the best for Rel-16 on validation data
