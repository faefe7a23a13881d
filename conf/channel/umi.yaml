# TR 38.901 urban micro, street canyon. Sites are 200 m apart, unless system.site_distance_m says otherwise.
_target_: csilab.channels.urban.UrbanMicro
reciprocity: shared_powers  # what the two links share: shared_powers, tr38901 or full
height_m: 10.0  # of the base station
min_distance_m: 10.0  # from the mast, along the ground
indoor_share: 0.8
penetration: fixed  # fixed (20 dB walls, up to 6 GHz), or low, high or mixed (by material)
ue_bearing_deg: 90.0  # each of the UE's three angles is uniform within ± its value
ue_tilt_deg: 90.0
ue_slant_deg: 90.0
ue_polarizations: 2  # 2: an even number of UE antennas stands in crossed pairs; 1: all parallel
