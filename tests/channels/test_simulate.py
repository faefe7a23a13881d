import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch

from csilab.channels.base import Split
from csilab.channels.rays import RayModel
from csilab.channels.streams import file_blocks
from csilab.channels.urban import UrbanMacro
from csilab.errors import InputError
from csilab.phy.linalg import mean_power, similarity
from csilab.phy.system import System

LINE = System(32, 1, 1, 1)


def test_the_file_has_the_projects_layout_and_no_sample_of_a_split(pairs_file, uma):
    with np.load(pairs_file) as file:
        assert json.loads(str(file["settings"]))["system"]["subbands"] == 8
        assert file["format_version"] == 2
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


def downlink(csilab, *overrides):
    folder = csilab("simulate", "num_samples=64", *overrides).folder
    return torch.from_numpy(np.load(folder / "pairs.npz")["downlink"])


def test_the_default_file_is_the_simulators_own_stream(csilab):
    expected = UrbanMacro(System()).sample(64).downlink
    assert torch.equal(downlink(csilab), expected)
    idle = ["system.users=2", "system.power_dbm=40", "channel.height_m=null", "system.tilt_deg=10"]
    assert torch.equal(downlink(csilab, *idle), expected)


@pytest.mark.parametrize(
    "change", ["channel.penetration=high", "system.site_distance_m=300", "channel=umi"]
)
def test_files_of_different_settings_are_independent_unless_asked(csilab, change):
    def likeness(*overrides):
        """The correlation of the samples' levels, and how alike their directions are."""
        ours, theirs = downlink(csilab), downlink(csilab, change, *overrides)
        levels = torch.stack([mean_power(ours), mean_power(theirs)]).log()
        return levels.corrcoef()[0, 1], similarity(ours, theirs).mean()

    (level, direction), (same_level, same_direction) = likeness(), likeness("same_draws=true")
    assert abs(level) < 0.35 < same_level
    assert direction < 0.1 and direction < same_direction


def test_a_stream_follows_the_settings_values_and_not_their_spelling():
    def first(kind, system=LINE, **keys):
        config = {"num_samples": 1, "seed": 0, "same_draws": False, "channel": keys}
        return next(file_blocks(config, kind(system, **keys))[1]).downlink

    wide = first(RayModel, spread_deg=60)
    assert torch.equal(wide, first(RayModel, spread_deg=60.0, rays=4))
    assert torch.equal(wide, first(RayModel, replace(LINE, tilt_deg=0), spread_deg=60))
    assert similarity(wide, first(RayModel, spread_deg=60.001)) < 0.9


@pytest.mark.parametrize("key", ["seed=1", "same_draws=true"])
def test_a_copied_file_takes_no_seed(csilab, pairs_file, key):
    assert csilab("simulate", "channel=file", f"channel.path={pairs_file}", key).refused(key)


@pytest.mark.parametrize("kind", [UrbanMacro, RayModel])
def test_a_block_that_cannot_fit_is_refused_at_once(kind, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**9))
    with pytest.raises(InputError, match=r"system\.subbands=256, needs .* GB of memory"):
        kind(System(horizontal=16, vertical=8, subbands=256, ue_antennas=4))


def test_it_overwrites_nothing(csilab, pairs_file):
    before = pairs_file.read_bytes()
    assert csilab("simulate", "num_samples=3", f"output={pairs_file}").refused("exists already")
    assert pairs_file.read_bytes() == before
