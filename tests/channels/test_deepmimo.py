"""DeepMIMO scenarios: a free-space one made here, and a traced one."""

import json
import re
from importlib.resources import files
from itertools import combinations

import numpy as np
import pytest
import scipy.io
import torch
from hydra.utils import instantiate
from omegaconf import OmegaConf
from scipy.constants import speed_of_light
from scipy.spatial.distance import cdist

from csilab.channels.base import Split
from csilab.channels.deepmimo import DeepMimo
from csilab.errors import InputError
from csilab.phy.linalg import mean_power
from csilab.phy.system import System

SYSTEM = System(polarizations=1, tilt_deg=0.0)
TRACED_HZ, TRANSMIT_DBM = 28e9, 7.0
MAST = np.array([0.0, 0.0, 10.0])
USERS = np.array([[30 + 2 * x, 2 * y - 19, 1.5] for y in range(20) for x in range(20)])


def images(user):
    """Every third user has no path, and every third a second one, off the ground."""
    return [USERS[user], USERS[user] * [1, 1, -1]][: user % 3]


def traced(user):
    paths = []
    for number, image in enumerate(images(user)):
        x, y, z = image - MAST
        distance = np.linalg.norm([x, y, z])
        delay, aod, zod = distance / speed_of_light, np.arctan2(y, x), np.arccos(z / distance)
        power = TRANSMIT_DBM - 20 * np.log10(4 * np.pi * delay * TRACED_HZ)
        angles = np.degrees([aod - np.pi, zod if number else np.pi - zod, aod, zod])
        paths.append([-360 * (delay * TRACED_HZ % 1), delay, power, *angles, number == 0])
    return np.array(paths).reshape(-1, 8).T


def write(folder, key="channels", paths=traced, **params):
    params = {"carrier_freq": TRACED_HZ, "transmit_power": TRANSMIT_DBM} | params
    folder.mkdir(exist_ok=True)
    scipy.io.savemat(folder / "params.mat", params)
    for first, end in ((0, 1), (1, 90), (90, 100), (100, 400)):
        cells = np.array([{"p": paths(user)} for user in range(first, end)], dtype=object)
        contents = {
            key: cells,
            "rx_locs": np.pad(USERS[first:end], [(0, 0), (0, 2)]),
            "tx_loc": MAST,
        }
        scipy.io.savemat(folder / f"BS2_UE_{first}-{end}.mat", contents)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("scène 1"))


def read(samples):
    return samples.read(np.arange(len(samples)))


def in_free_space(user, carrier_hz, bearing):
    """From the geometry alone, with no use of the traced carrier."""
    channel = np.zeros((4, 4, 8), complex)
    first = np.linalg.norm(USERS[user] - MAST)
    for image in images(user):
        distance = np.linalg.norm(image - MAST)
        x, y, z = (image - MAST) / distance
        ground = (x + 1j * y) * np.exp(-1j * bearing)
        off_axis = np.degrees([np.angle(ground), np.arcsin(z)]) / 65
        element = 10 ** ((8 - 12 * (off_axis**2).sum()) / 20)
        turns = carrier_hz * distance / speed_of_light
        steps = (np.arange(4) - 1.5) * carrier_hz / SYSTEM.downlink_hz / 2
        band = SYSTEM.subband_offsets_hz().numpy() * (distance - first) / speed_of_light
        phase = ground.imag * steps[:, None, None] + z * steps[:, None] - band - turns
        channel += element / (4 * np.pi * turns) * np.exp(2j * np.pi * phase)
    return channel.reshape(1, 16, 8)


def test_both_links_are_those_of_free_space_at_their_own_carriers(folder):
    source = DeepMimo(SYSTEM, folder, 2, bearing_deg=20)
    users, count = source.positions()
    assert count == 400 and sorted(users) == [user for user in range(400) if user % 3]
    for link, carrier_hz in zip(read(source.whole()), (3.5e9, 3.4e9), strict=True):
        expected = np.array([in_free_space(user, carrier_hz, np.radians(20)) for user in users])
        assert link.dtype == torch.complex64
        np.testing.assert_allclose(link, expected, atol=1e-5 * np.abs(expected).max())


def test_rows_can_be_read_in_any_order_and_number(folder):
    samples = DeepMimo(System(), folder, 2, xpr_db=9).whole()
    rows = np.tile([5, 0, 200], 400)
    expected = read(samples).uplink[rows]
    assert (mean_power(samples.read(rows).uplink - expected) / mean_power(expected)).max() < 1e-10
    assert samples.read(rows[:0]).downlink.shape == (0, 1, 32, 8)


def test_the_notes_tell_what_was_dropped_and_changed(folder):
    config = OmegaConf.create((files("csilab.conf") / "channel" / "deepmimo.yaml").read_text())
    source = instantiate(config, _partial_=True)(system=SYSTEM, path=str(folder), base_station=2)
    notes = " ".join(source.notes)
    assert "134 of 400 users have no path" in notes and "traced at 28 GHz" in notes
    assert source.bearing_deg == pytest.approx(0, abs=1e-6) and " 0 users have most" in notes
    system = System(polarizations=1, downlink_hz=28e9, uplink_hz=27.9e9)
    notes = " ".join(DeepMimo(system, folder, 2, bearing_deg=180).notes)
    assert "traced at" not in notes and "266 users have most" in notes


def test_only_scattered_paths_get_a_cross_polar_part(folder):
    source = DeepMimo(System(tilt_deg=0.0), folder, 2, xpr_db=9)
    minus, plus = read(source.whole()).downlink.chunk(2, 2)
    scattered = torch.tensor(source.positions()[0] % 3 == 2)
    assert torch.equal(mean_power(minus - plus) > 1e-6 * mean_power(plus), scattered)
    reflected = mean_power(minus - plus)[scattered] / 2
    direct = mean_power(minus + plus)[~scattered] / 2
    assert 10 * (direct.mean() / reflected.mean()).log10() == pytest.approx(9.5, abs=0.5)


def assert_parts_are_apart(source, seed):
    parts = source.split_users(seed)
    xy = source.traces.user_xy_m
    for first, second in combinations(parts.values(), 2):
        assert cdist(xy[first], xy[second]).min() > source.guard_m
    return parts


@pytest.mark.parametrize("seed", range(3))
def test_the_parts_lie_apart(folder, seed):
    source = DeepMimo(SYSTEM, folder, 2, tile_m=8, guard_m=3)
    parts = assert_parts_are_apart(source, seed)
    assert 26 <= len(parts[Split.TEST]) < 40 and 26 <= len(parts[Split.VALIDATION]) < 40
    assert len(parts[Split.TRAIN]) > 120
    assert set(parts[Split.TEST]) != set(source.split_users(seed + 1)[Split.TEST])
    for split, users in parts.items():
        assert np.diff(users).min() < 0, "a prefix of a sorted part would be one strip of the area"
        assert torch.equal(read(source.part(split, seed)).uplink, source.pairs(users).uplink)


def test_the_identity_follows_the_contents(folder, tmp_path):
    def identity(path, **settings):
        return json.dumps(DeepMimo(SYSTEM, path, 2, **settings).identity())

    assert identity(write(tmp_path / "copy")) == identity(folder) != identity(folder, guard_m=9)
    assert identity(write(tmp_path / "other", paths=lambda user: traced(user) * 1.01)) != identity(
        folder
    )

    def with_doppler(user):
        return np.pad(traced(user), [(0, 2), (0, 0)])

    both = write(tmp_path / "both", "channels_VV", with_doppler, dual_polar_available=1)
    assert identity(both) == identity(folder)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"system": System()}, "system.polarizations=1"),
        ({"path": None}, "channel.path=null"),
        ({"path": "nowhere"}, "channel.path=nowhere"),
        ({"base_station": 1}, "channel.base_station=1"),
        ({"tile_m": 0}, "channel.tile_m=0"),
        ({"tile_m": 100}, "channel.tile_m=100"),
        ({"guard_m": 100}, "channel.guard_m=100"),
    ],
)
def test_bad_settings_are_refused(folder, settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        source = DeepMimo(**{"system": SYSTEM, "path": folder, "base_station": 2} | settings)
        source.part(Split.TRAIN, 0)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"key": "H"}, "lacks channels"),
        ({"paths": lambda user: traced(user)[:5]}, "v3 layout"),
        ({"paths": lambda user: traced(user) * np.nan}, "not finite"),
        ({"paths": lambda user: traced(0)}, "no user with a path"),
        ({"carrier_freq": 0}, "carrier_freq"),
    ],
)
def test_bad_contents_are_refused(tmp_path, contents, message):
    with pytest.raises(InputError, match=message):
        DeepMimo(SYSTEM, write(tmp_path, **contents), 2)


@pytest.mark.parametrize("size", [0, 100, 5000])
def test_a_truncated_file_is_refused(tmp_path, size):
    file = write(tmp_path) / "BS2_UE_100-400.mat"
    file.write_bytes(file.read_bytes()[:size])
    with pytest.raises(InputError, match=r"BS2_UE_100-400\.mat"):
        DeepMimo(SYSTEM, tmp_path, 2)


@pytest.mark.reference
def test_a_traced_scenario(shared):
    source = DeepMimo(SYSTEM, shared / "files" / "deepmimo")
    assert len(source.whole()) == 3401 and "2,919 of 6,320" in source.notes[0]
    assert_parts_are_apart(source, 0)
    assert source.guard_m > 2 * 2.5, "two steps of the user grid"

    # A lone direct path has the free-space loss and phase of our carrier, not of the traced one.
    traces, first = source.traces, source.first_path[source.served]
    lone = (traces.counts[source.served] == 1) & (traces.paths[7, first] == 1)
    _, delay_s, _, _, _, aod, zod, _ = traces.paths[:, first[lone]]
    element = DeepMimo(System(1, 1, 1, 1, users=1, tilt_deg=0.0), shared / "files" / "deepmimo")
    off_axis = np.array([(aod - element.bearing_deg + 180) % 360 - 180, zod - 90]) / 65
    gain = 10 ** ((8 - np.minimum(12 * (off_axis**2).sum(0), 30)) / 20)
    turns = delay_s * 3.5e9
    expected = gain / (4 * np.pi * turns) * np.exp(-2j * np.pi * turns)
    assert len(expected) > 10
    np.testing.assert_allclose(element.pairs(source.served[lone]).downlink.flatten(), expected, 0.2)
