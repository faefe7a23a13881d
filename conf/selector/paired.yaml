# The same ports in both polarizations, by their summed power.
_target_: csilab.selectors.classical.Paired
