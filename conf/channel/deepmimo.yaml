# The traced paths of a DeepMIMO v3 scenario, at the two carriers of `system`.
_target_: csilab.channels.deepmimo.DeepMimo
path: null  # the scenario's folder, with params.mat and BS1_UE_*.mat
base_station: 1
bearing_deg: null  # where the array faces, from x toward y; null: the middle of the user grid
xpr_db: null  # the paths have one polarization; a value adds a random second one, that much weaker
tile_m: null  # the squares that go whole to one part; null: an eighth of the area's longer side
guard_m: null  # the least distance between users of two parts; null: a quarter of a tile
