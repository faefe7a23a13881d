# TR 38.901 CDL-D, with a direct ray. It has no path loss.
_target_: csilab.channels.cdl.ClusteredDelayLine
model: D
reciprocity: shared_powers  # what the two links share: shared_powers, tr38901 or full
delay_spread_s: 1.0e-7
aod_shift_deg: 60.0  # each user moves the table's angles by amounts uniform within ± these
zod_shift_deg: 10.0
aoa_shift_deg: 180.0
zoa_shift_deg: 10.0
ue_bearing_deg: 90.0  # each of the UE's three angles is uniform within ± its value
ue_tilt_deg: 90.0
ue_slant_deg: 90.0
ue_polarizations: 2  # 2: an even number of UE antennas stands in crossed pairs; 1: all parallel
