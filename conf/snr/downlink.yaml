# For channels with no absolute scale: rates at one downlink SNR for every sample.
defaults:
  - fixed
  - _self_

downlink_db: 10.0
