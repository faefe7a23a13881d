# Modeled on the Rel-18 study's dense urban cell, with no claim of conformance.
defaults:
  - paper
  - _self_

horizontal: 8
vertical: 2
subbands: 13
ue_antennas: 2
downlink_hz: 2.0e+9
uplink_hz: 1.9e+9
vertical_spacing: 0.8
site_distance_m: 200.0
power_dbm: 41.0
