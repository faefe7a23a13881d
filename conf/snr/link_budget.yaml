# Each user has the SNR of its own path loss, for uplink sounding and CSI-RS alike.
defaults:
  - fixed
  - _self_

db: budget
csi_rs_db: budget
