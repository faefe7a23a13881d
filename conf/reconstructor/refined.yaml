# LMMSE, and then a network that corrects each subband.
_target_: csilab.reconstructors.refined.Refined
width: 192
depth: 3
