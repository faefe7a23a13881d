count: 32  # P
oversampling: 4  # rotations along each axis of the array
