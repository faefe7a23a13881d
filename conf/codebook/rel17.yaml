# Rel-17 further enhanced Type II port selection (TS 38.214 clause 5.2.2.2.7).
_target_: csilab.codebooks.nr.rel17.Rel17
param_combination: 4  # 1 to 8, the row of Table 5.2.2.2.7-1
rank: 1  # layers, 1 to 4
search: coherent  # the UE trusts its clock; timed: it looks for its timing; or eigenvector
window: 4  # N, 2 or 4: the second tap lies below it (only for combinations 5 to 8)
