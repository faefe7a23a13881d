accelerator: auto  # cuda where there is a GPU, and otherwise cpu
devices: 1  # more: each network trains with DDP, in this many processes
mixed_precision: true  # bfloat16 in training steps, where the hardware has it
cuda_graphs: true
