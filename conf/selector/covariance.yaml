# A network estimates the downlink's covariance, and the ports follow from it.
defaults:
  - override /reconstructor@_global_.reconstructor: lmmse
  - override /snr@_global_.snr: mixed
  - override /training@_global_.training: covariance

_target_: csilab.selectors.covariance.selector.TrainedCovarianceSelector
# Each key below goes to whichever of these two has it.
estimator: {_target_: csilab.selectors.covariance.learned.LearnedCovariance}
designer: {_target_: csilab.selectors.covariance.designer.PortDesigner}
beamforming: eigen  # or dft, for a base station that is limited to DFT ports
loading: spread  # of eigen-ports: spread, diagonal or none
ue: null  # the search that the ports suit: coherent, timed or eigenvector; null: the conditions'
weighting: true  # favor the directions in which an error causes interference
passes: 2  # 1 leaves out the second network, and is faster
width: 128
depth: 3
floor: 0.03  # the likelihood ignores what lies below this share of the mean power
