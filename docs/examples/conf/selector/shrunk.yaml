_target_: shrunk.Shrunk
weight: 0.5  # 0: the uplink alone; 1: the training mean alone
