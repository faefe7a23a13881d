"""Offsets and empty subcarriers, which would load as wrong channels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csilab.channels.cdl import ClusteredDelayLine
from csilab.channels.files.overrides import Misread
from csilab.channels.files.source import ChannelFile
from csilab.channels.files.symptoms import empty_subcarriers, is_shifted, likely_offset
from csilab.channels.rays import RayModel
from csilab.channels.urban import UrbanMacro
from csilab.errors import InputError
from csilab.phy.system import System

COMPLEX, REAL = (["sample", "antenna", "subcarrier", *more] for more in ([], ["real_imag"]))
EMPTY = [0, 1, 2, 16, 30, 31]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal((*shape, 2)).view(complex)[..., 0]


def parts(values):
    return np.stack([values.real, values.imag], -1)


@pytest.fixture
def load(tmp_path):
    def load(values, subbands=32, **keys):
        np.save(tmp_path / "a.npy", values)
        keys.setdefault("axes", COMPLEX if np.iscomplexobj(values) else REAL)
        samples = ChannelFile(System(8, 1, 1, subbands), tmp_path / "a.npy", **keys).whole()
        return samples.read(np.arange(len(samples))).downlink[:, 0].numpy()

    return load


def remedy(load, *arguments, **keys):
    with pytest.raises(Misread) as refusal:
        load(*arguments, **keys)
    return {key[len("channel.") :]: value for key, value in refusal.value.remedies[0].items()}


@pytest.mark.parametrize(("count", "floor"), [(1, 0), (3, 0.03), (100, 0), (100, 0.4)])
@pytest.mark.parametrize("domain", ["frequency", "delay"])
def test_empty_subcarriers_are_refused_until_they_are_skipped(load, count, floor, domain):
    channels = noise(count, 8, 32)
    channels[..., EMPTY] *= floor
    stored = np.fft.ifft(channels) if domain == "delay" else channels
    keys = remedy(load, stored, 26, domain=domain)
    assert keys == {"skip_subcarriers": ["0-2", 16, "30-31"]}
    read = load(stored, 26, domain=domain, **keys)
    np.testing.assert_allclose(read, np.delete(channels, EMPTY, 2), atol=1e-5)
    assert load(stored, domain=domain, skip_subcarriers=False).shape == channels.shape


def test_empty_subbands_and_those_that_a_skip_left_are_refused_too(load):
    channels = noise(40, 8, 32)
    channels[..., EMPTY] = 0
    assert remedy(load, channels, axes=["sample", "antenna", "subband"])["axes"] == COMPLEX
    skipped = remedy(load, channels, 8, skip_subcarriers=["0-2", "30-31"])
    assert skipped == {"skip_subcarriers": ["0-2", "30-31", 16]}


def test_delay_taps_are_not_taken_for_subcarriers(load):
    assert remedy(load, noise(40, 8, 32) * (np.arange(32) < 2)) == {"domain": "delay"}


@given(st.integers(-3000, 3000).filter(lambda n: abs(n) > 100), st.integers(0, 99))
def test_any_offset_is_found(thousandths, seed):
    values = parts(noise(64, 256, seed=seed)) / 2
    assert not is_shifted(values)
    assert is_shifted(values + thousandths / 1000)
    assert likely_offset(values + thousandths / 1000) == pytest.approx(thousandths / 1000, abs=0.03)


@pytest.mark.parametrize(
    ("dtype", "offset", "scale"),
    [
        ("u1", 128, 25),
        (">u2", 2**15, 6000),
        ("u2", 2048, 400),
        ("u4", 2**31, 4e8),
        ("u8", 2**63, 1e18),
        ("i2", -500, 90),
        ("f4", 0.46, 0.05),
    ],
)
@pytest.mark.parametrize("domain", ["frequency", "angle_delay"])
def test_shifted_values_are_refused_with_their_offset(load, dtype, offset, scale, domain):
    centered = scale * parts(noise(60, 8, 32))
    stored = (centered + offset).round(6 if dtype == "f4" else 0).astype(dtype)
    assert remedy(load, stored, domain=domain) == {"offset": offset}
    assert remedy(load, stored, domain=domain, offset=offset + scale)["offset"] == offset
    read, right = load(stored, domain=domain, offset=offset), load(centered, domain=domain)
    assert np.linalg.norm(read - right) < 0.02 * np.linalg.norm(right)


def test_an_offset_that_the_file_lacks_is_refused(load):
    assert remedy(load, noise(60, 8, 32), offset=0.5) == {"offset": 0}


def test_an_offset_between_two_whole_numbers_may_be_given(load):
    centered = 25 * parts(noise(60, 8, 32))
    read = load((centered + 127.5).round().astype("u1"), offset=127.5)
    np.testing.assert_allclose(parts(read), centered, atol=0.501)


def test_values_that_no_one_offset_mends_are_refused(load):
    centered = 25 * parts(noise(60, 8, 32))
    with pytest.raises(InputError, match="signed integers cast to unsigned"):
        load(centered.astype("i1").view("u1"))
    low, high = centered.min((1, 2, 3), keepdims=True), centered.max((1, 2, 3), keepdims=True)
    drifting = centered + np.linspace(120, 140, 60)[:, None, None, None]
    for stored in (drifting, (centered - low) / (high - low), centered + np.array([120, 140])):
        with pytest.raises(InputError, match="another offset in each sample or each part"):
            load(stored)


@pytest.mark.parametrize("mean", [3, 3j, 3 * np.exp(0.4j * np.arange(8))[:, None]])
def test_a_direct_ray_of_fixed_phase_is_no_offset(load, mean):
    channels = mean + noise(200, 8, 32)
    np.testing.assert_allclose(load(channels), channels, atol=1e-6)


def test_the_fade_of_a_channel_that_stands_still_is_no_empty_subcarrier():
    still = noise(1, 8, 8) * np.where(np.arange(8) == 3, 0.3, 1) + 0.01 * noise(100, 8, 8, seed=1)
    assert not empty_subcarriers(still).any()


@pytest.mark.parametrize(
    "source",
    [
        UrbanMacro(System(), indoor_share=0),
        ClusteredDelayLine(System(), "E", aod_shift_deg=0, zod_shift_deg=0),
        RayModel(System(), spread_deg=0, start_rad=np.pi / 2, rays=1),
    ],
)
def test_simulated_channels_raise_no_alarm(source):
    channels = source.sample(256).downlink[:, 0].numpy().astype(complex)
    for count in (4, 16, 256):
        for some in channels.reshape(-1, count, 32, 8):
            assert not is_shifted(parts(some.reshape(count, -1)))
            assert not empty_subcarriers(some).any()
