# Channels from .mat, .npy, .npz, .h5 or .pt. `csilab-inspect channel.path=FILE` suggests the keys.
_target_: csilab.channels.files.source.ChannelFile
path: null
downlink: null # the array's name, or [real,imag] for two; null: `downlink`, or the only one that fits
uplink: null # likewise; null: `uplink` if there is one; false: ignore it
# In the order that your own tool shows, from sample, ue_antenna, antenna, subband, subcarrier and
# real_imag. Axes of length one need no name. null: the project's own layout.
axes: null

uplink_path: null # the uplink, if it is in a second file
test_path: null # a separate test file; `path` then serves training and validation
test_uplink_path: null

unflatten: null # the shape, in C order, of a flat axis, before `axes` names it; CsiNet: [2,32,32]
offset: null # subtracted from the real and the imaginary parts; CsiNet: 0.5; null: refuse shifted values
domain: frequency # or delay, or angle_delay (CsiNet)
antenna_order: [polarization, horizontal, vertical] # the file's, slowest first
conjugate: false # true if the file holds conj(h), as precoders do
subcarriers: center # what stands for a subband: its center subcarrier, or the mean
skip_subcarriers: [] # indices from 0 and ranges, such as [0-5,128]; false: keep even empty ones
skip_non_finite: false # true: drop and count samples with NaN or infinity
align_phases: null # undo each subband's arbitrary phase; null: if all have unit norm, with no uplink
path_loss: null # whether the scale is absolute; null: only in the project's own layout
split: blocks # runs of neighbors go to one part; shuffle: single samples do
