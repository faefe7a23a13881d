# The strongest ports of the downlink itself.
_target_: csilab.selectors.classical.DownlinkOracle
