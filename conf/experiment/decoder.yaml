# @package _global_
# The headline model: a decoder for an unchanged Rel-16 phone, under hard conditions.
defaults:
  - override /conditions: hard
  - override /data: decoder
  - override /training: decoder
  - override /selector: antennas
  - override /codebook: rel16
  - override /reconstructor: decoder
