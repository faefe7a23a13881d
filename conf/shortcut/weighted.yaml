w: 0.05  # output = input + w × network
