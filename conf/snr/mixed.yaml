# Training draws each sample's uplink SNR uniformly in dB, and the test is at snr.db.
defaults:
  - fixed
  - _self_

low_db: -20.0
high_db: 25.0
