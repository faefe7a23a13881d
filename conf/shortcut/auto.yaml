w: auto  # the residual's mean amplitude in training
