w: null  # the network gives the whole channel
