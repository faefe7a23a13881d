# The clustering paper's narrowband ray model. It has no uplink and no path loss.
_target_: csilab.channels.rays.RayModel
spread_deg: 30.0 # departure angles are start_rad + U[0, spread]; the paper has 30, 60 and 180
start_rad: 1.0 # the site's first angle, from the array's axis; the same in every split
rays: 4 # paths, each with a CN(0, 1) gain
