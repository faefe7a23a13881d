# The paper's rule: the strongest ports of the noisy uplink.
_target_: csilab.selectors.classical.Strongest
