# @package _global_
# The headline model: covariance ports, for every uplink SNR and every P.
defaults:
  - override /data: large
  - override /selector: covariance
