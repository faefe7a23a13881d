import json

import numpy as np

from csilab.channels.base import Split
from csilab.phy.system import System


def test_the_file_has_the_projects_layout_and_no_sample_of_a_split(pairs_file, uma):
    with np.load(pairs_file) as file:
        assert json.loads(str(file["settings"]))["system"]["subbands"] == 8
        assert file["format_version"] == 1
        for name in ("downlink", "uplink"):
            assert (file[name].shape, file[name].dtype) == ((200, 1, 32, 8), np.complex64)
        for split in (Split.TRAIN, Split.VALIDATION, Split.TEST):
            drawn = uma(System(), 256, split).downlink.numpy()
            assert not np.isin(file["downlink"][:, 0, 0, 0], drawn[:, 0, 0, 0]).any()


def test_a_sample_depends_on_the_seed_and_not_on_the_count(csilab, pairs_file):
    first = np.load(pairs_file)["downlink"][:3]
    for seed in (0, 1):
        folder = csilab("simulate", "num_samples=3", f"seed={seed}").folder
        assert np.array_equal(np.load(folder / "pairs.npz")["downlink"], first) == (seed == 0)


def test_it_overwrites_nothing(csilab, pairs_file):
    before = pairs_file.read_bytes()
    assert csilab("simulate", "num_samples=3", f"output={pairs_file}").refused("exists already")
    assert pairs_file.read_bytes() == before
