_target_: csilab.networks.losses.FocalLoss
gamma: 2.0
