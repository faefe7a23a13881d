# @package _global_
# SGCS and sum rate against payload bits. Each point is one link at one size, from conf/point/.
# The paper's Type II is a baseline of the points that have ports.
defaults:
  - /scale: quick
  - /point: type1_mode1

figures: payload

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      point: >-
        type1_mode1, type1_mode2,
        rel16_pc1, rel16_pc2, rel16_pc3, rel16_pc4, rel16_pc5, rel16_pc6, rel16_pc7, rel16_pc8,
        rel17_pc1, rel17_pc2, rel17_pc3, rel17_pc4, rel17_pc5, rel17_pc6,
        proposed_p8, proposed_p16, proposed_p32,
        evcsinet_p8, evcsinet_p16, evcsinet_p32,
        kmeans_p8, kmeans_p16, kmeans_p32,
        autoencoder_62bits, autoencoder_118bits, autoencoder_230bits,
        covariance_p8, covariance_p16, covariance_p32
