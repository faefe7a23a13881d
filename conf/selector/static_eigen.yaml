# The mean covariance in training, for every user; needs no uplink.
defaults:
  - override /reconstructor@_global_.reconstructor: lmmse

_target_: csilab.selectors.covariance.selector.CovarianceSelector
# Each key below goes to whichever of these two has it.
estimator: {_target_: csilab.selectors.covariance.closed_form.StaticCovariance}
designer: {_target_: csilab.selectors.covariance.designer.PortDesigner}
beamforming: eigen  # or dft, for a base station that is limited to DFT ports
loading: spread  # of eigen-ports: spread, diagonal or none
ue: null  # the search that the ports suit: coherent, timed or eigenvector; null: the conditions'
weighting: false  # it needs the covariance of a single user, and costs rate here
