# The points of experiment=payload. Each is one link at one size, which `point=NAME` selects.
# `options` are those of the groups, and the other keys are values.
type1_mode1:
  options: &type1 {selector: antennas, codebook: type1, reconstructor: none}
  codebook: {mode: 1}
type1_mode2: {options: *type1, codebook: {mode: 2}}
rel16_pc1:
  options: &rel16 {selector: antennas, codebook: rel16, reconstructor: none}
  codebook: {param_combination: 1}
rel16_pc2: {options: *rel16, codebook: {param_combination: 2}}
rel16_pc3: {options: *rel16, codebook: {param_combination: 3}}
rel16_pc4: {options: *rel16, codebook: {param_combination: 4}}
rel16_pc5: {options: *rel16, codebook: {param_combination: 5}}
rel16_pc6: {options: *rel16, codebook: {param_combination: 6}}
rel16_pc7: {options: *rel16, codebook: {param_combination: 7}}
rel16_pc8: {options: *rel16, codebook: {param_combination: 8}}
rel17_pc1:
  options: &rel17 {selector: paired, codebook: rel17, reconstructor: none}
  codebook: {param_combination: 1}
rel17_pc2: {options: *rel17, codebook: {param_combination: 2}}
rel17_pc3: {options: *rel17, codebook: {param_combination: 3}}
rel17_pc4: {options: *rel17, codebook: {param_combination: 4}}
rel17_pc5: {options: *rel17, codebook: {param_combination: 5}}
rel17_pc6: {options: *rel17, codebook: {param_combination: 6}}
proposed_p8:
  options: &proposed {selector: cnn, codebook: type2, reconstructor: residual}
  ports: {count: 8}
proposed_p16: {options: *proposed, ports: {count: 16}}
proposed_p32: {options: *proposed, ports: {count: 32}}
evcsinet_p8:
  options: &evcsinet {selector: cnn, codebook: evcsinet, reconstructor: none}
  ports: {count: 8}
evcsinet_p16: {options: *evcsinet, ports: {count: 16}}
evcsinet_p32: {options: *evcsinet, ports: {count: 32}}
kmeans_p8:
  options: &kmeans {selector: cnn, codebook: kmeans, reconstructor: none}
  ports: {count: 8}
kmeans_p16: {options: *kmeans, ports: {count: 16}}
kmeans_p32: {options: *kmeans, ports: {count: 32}}
autoencoder_62bits:
  options: &autoencoder {selector: antennas, codebook: evcsinet, reconstructor: none}
  codebook: {payload: 62}
autoencoder_118bits: {options: *autoencoder, codebook: {payload: 118}}
autoencoder_230bits: {options: *autoencoder, codebook: {payload: 230}}
# Trained at the SNR of the test, like the other points.
covariance_p8:
  options: &covariance {selector: covariance, codebook: rel17, reconstructor: lmmse, snr: fixed, training: covariance}
  ports: {count: 8}
covariance_p16: {options: *covariance, ports: {count: 16}}
covariance_p32: {options: *covariance, ports: {count: 32}}
