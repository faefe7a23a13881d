# The ports that are strongest on average in training; needs no uplink.
_target_: csilab.selectors.classical.Static
