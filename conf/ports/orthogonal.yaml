count: 32  # P
oversampling: 1
