_target_: csilab.networks.losses.BinaryCrossEntropy
