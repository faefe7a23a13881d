# Rel-16 enhanced Type II (TS 38.214 clause 5.2.2.2.5). Goes with selector=antennas.
_target_: csilab.codebooks.nr.rel16.Rel16
param_combination: 6  # 1 to 8, the row of Table 5.2.2.2.5-1
rank: 1  # layers, 1 to 4
r: null  # PMI subbands in a CQI subband, 1 or 2; null: 2 on resource blocks, else 1, where allowed
search: joint  # the UE's; plain: the textbook's
