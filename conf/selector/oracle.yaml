# The strongest ports of the uplink without its noise.
_target_: csilab.selectors.classical.UplinkOracle
