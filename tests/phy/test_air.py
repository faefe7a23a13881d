"""Noise, the link budget and each hard condition, against closed forms."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from csilab.errors import InputError
from csilab.phy.air import Air, Conditions, Snr
from csilab.phy.dft import DftBasis
from csilab.phy.linalg import mean_power, phasor, power, unit_power
from csilab.phy.noise import FixedNoise, FreshNoise, Stream
from csilab.phy.ports import Antennas, BeamformedPorts, DftPorts
from csilab.phy.records import Pair
from csilab.phy.system import System

SYSTEM = System()
ANTENNAS = Antennas(32, torch.device("cpu"))
NOISE_DBM = -174 + 10 * math.log10(8 * 4 * 12 * 15e3) + 5


def dft_ports(shared=False):
    return DftPorts(DftBasis(SYSTEM), 8 * torch.arange(32)[None], torch.tensor([3]), shared)


def decibels(x):
    return 10 * torch.log10(x)


@pytest.fixture
def pair(gaussian):
    """200 users at −120 dB and 200 at −140 dB."""
    gains = torch.tensor([1e-6, 1e-7]).repeat_interleave(200).view(-1, 1, 1, 1)
    return Pair(*(gains * unit_power(gaussian(400, 1, 32, 8)) for _ in range(2)))


def by_group(error):
    return decibels(mean_power(error).view(2, -1).mean(1))


@pytest.mark.parametrize(
    ("snr", "noise_db"),
    [
        (Snr(5), [-125, -145]),
        (Snr(-5, 20, 25), [-115, -135]),
        (Snr("budget"), [NOISE_DBM - 23] * 2),
    ],
)
def test_the_uplink_has_its_snr(pair, snr, noise_db):
    uplink = Air(SYSTEM, snr).sound(pair).uplink
    assert by_group(uplink.channel - pair.uplink).tolist() == pytest.approx(noise_db, abs=0.06)
    assert decibels(uplink.noise_power[[0, -1]]).tolist() == pytest.approx(noise_db, abs=1e-3)


def test_fixed_noise_is_box_muller_on_each_blocks_uniforms():
    blocks = [np.random.default_rng([7, 2, block, Stream.PILOTS]) for block in (1, 2, 3)]
    uniform = np.concatenate([rng.random((128, 2, 3), np.float32) for rng in blocks])[5:270]
    expected = np.sqrt(-np.log(1 - uniform[:, 0])) * np.exp(2j * np.pi * uniform[:, 1])
    found = FixedNoise(7, 2, 133).normal(Stream.PILOTS, torch.empty(265, 3))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("noise", [FixedNoise(), FreshNoise()])
def test_training_draws_the_snr_uniformly(pair, noise):
    torch.manual_seed(0)
    uplink = Air(SYSTEM, Snr(5, -20, 20)).sound(pair, noise, training=True).uplink
    snr_db = decibels(mean_power(pair.uplink) / uplink.noise_power).sort().values
    assert_close(snr_db, torch.linspace(-20, 20, 400), atol=3, rtol=0)
    assert decibels(mean_power(uplink.channel - pair.uplink) / uplink.noise_power).abs().max() < 1.2


def test_a_noise_error_changes_only_what_the_base_station_believes(pair):
    right, wrong = (Air(SYSTEM, Snr(noise_error_db=db)).sound(pair).uplink for db in (0, 3))
    assert torch.equal(right.channel, wrong.channel)
    assert_close(wrong.noise_power / right.noise_power, torch.full((400,), 10**0.3))


@given(st.integers(0, 400), st.integers(1, 300))
def test_a_samples_noise_does_not_depend_on_its_batch(start, count):
    whole = FixedNoise(1, 2).normal(Stream.UPLINK, torch.empty(700, 3))
    part = FixedNoise(1, 2, start).normal(Stream.UPLINK, torch.empty(count, 3))
    assert torch.equal(part, whole[start : start + count])


def test_seeds_splits_and_streams_share_no_noise():
    keys = [(FixedNoise(seed, split), s) for seed in (0, 1) for split in (0, 1) for s in Stream]
    values = torch.cat([noise.normal(stream, torch.empty(300)) for noise, stream in keys])
    assert len(set(values.tolist())) == len(values)


@pytest.mark.parametrize(
    ("ports", "power_on_air"),
    [(ANTENNAS, 32), (dft_ports(True), 32 / 8), (dft_ports(), 5 * 32 / 8)],
)
@pytest.mark.parametrize(
    ("csi_rs_db", "snr_db"), [(10, [10, 10]), ("budget", [35 - NOISE_DBM - g for g in (120, 140)])]
)
def test_ports_share_a_given_number_of_elements(pair, ports, power_on_air, csi_rs_db, snr_db):
    air = Air(SYSTEM, Snr(csi_rs_db=csi_rs_db), Conditions(pilot_elements=32))
    error = air.measure(air.sound(pair), ports).channel - ports.measure(unit_power(pair.downlink))
    expected = [10 * math.log10(power_on_air / (32 * 4)) - db for db in snr_db]
    assert by_group(error).tolist() == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("ports", [ANTENNAS, dft_ports(True), dft_ports()])
def test_each_port_has_the_snr_of_one_data_element_in_each_block(hard, gaussian, ports):
    air, downlink = hard(SYSTEM, timing_offset_ns=0), 1e-6 * unit_power(gaussian(200, 1, 32, 32))
    batch = air.sound(Pair(downlink))
    clean = air.beamform(batch, ports)
    error = air.measure(batch, ports).channel - clean
    snr_db = decibels(mean_power(clean).mean() / mean_power(error).mean())
    assert float(snr_db) == pytest.approx(35 - NOISE_DBM - 120, abs=0.06)


def test_a_blocks_sounding_has_the_snr_of_a_subcarrier_and_9_db(hard, gaussian):
    pair = Pair(*(1e-6 * unit_power(gaussian(200, 1, 32, 32)) for _ in range(2)))
    batch = hard(SYSTEM).sound(pair)
    noise = mean_power(batch.uplink.channel - batch.clean_uplink).mean()
    assert float(decibels(noise)) == pytest.approx(NOISE_DBM - 23 - 9, abs=0.06)
    view = batch.on_subbands()
    left = mean_power(view.uplink.channel - view.clean_uplink).mean()
    assert float(left / view.uplink.noise_power[0]) == pytest.approx(1, abs=0.02)
    assert float(left / noise) == pytest.approx(1 / 4, abs=0.01)


def test_calibration_errors_are_normal_and_flat_over_the_band(hard):
    pair = Pair(*torch.ones(2, 500, 2, 32, 32, dtype=torch.complex64))
    batch = hard(System(ue_antennas=2), uplink_timing_offset_ns=0).sound(pair)
    errors = batch.clean_uplink
    assert torch.equal(errors, errors[:, :1, :, :1].expand_as(errors))
    gain_db, phase_deg = decibels(power(errors[:, 0, :, 0])), errors[:, 0, :, 0].angle().rad2deg()
    assert [float(gain_db.std()), float(phase_deg.std())] == pytest.approx([0.7, 5], rel=0.03)
    assert torch.corrcoef(torch.stack([gain_db.flatten(), phase_deg.flatten()]))[0, 1].abs() < 0.03
    assert torch.equal(batch.downlink, pair.downlink)


def test_the_two_clocks_are_uniform_and_independent(hard):
    air = hard(SYSTEM, csi_rs_noise=False, calibration_gain_db=0, calibration_phase_deg=0)
    batch = air.sound(Pair(*torch.ones(2, 2000, 1, 32, 32, dtype=torch.complex64)))
    delays_ns = [
        -1e9 * (x[:, 0, 0, 1] / x[:, 0, 0, 0]).angle() / (2 * math.pi * 180e3)
        for x in (air.measure(batch, ANTENNAS).channel, batch.clean_uplink)
    ]
    for each in delays_ns:
        assert_close(each.sort().values, torch.linspace(-130, 130, 2000), atol=9, rtol=0)
    assert torch.corrcoef(torch.stack(delays_ns))[0, 1].abs() < 0.07


def test_hard_conditions_take_the_given_snrs_where_there_is_no_budget(hard):
    conditions = hard(SYSTEM).conditions
    given = Air(SYSTEM, Snr(3, downlink_db=12), conditions, has_path_loss=False).snr
    assert (given.db, given.csi_rs_db) == (3, 12)
    assert Air(SYSTEM, Snr(3), conditions, has_path_loss=False).snr == Snr(3)


def test_subband_centers_are_refused_under_hard_conditions(hard, pair):
    with pytest.raises(InputError, match="last axis of 32 resource blocks, not 8"):
        hard(SYSTEM).sound(pair)
    with pytest.raises(InputError, match="does not divide the 13 resource blocks"):
        hard(System(subbands=13, resource_blocks_per_subband=1))


def test_power_loading_gains_nothing_for_free(pair, gaussian):
    directions = torch.linalg.qr(gaussian(1, 256, 4)).Q.mT.reshape(1, 4, 32, 8)
    air, gains = Air(SYSTEM, Snr(csi_rs_db=0)), torch.tensor([[1.0, 2, 3, 4]])
    quiet, loud = (
        air.measure(air.sound(pair), BeamformedPorts(directions, g, torch.eye(4) + 0j)).channel
        for g in (gains, 10 * gains)
    )
    assert_close(loud / 10, quiet)


def test_the_base_station_takes_the_pilot_snr_from_its_uplink(pair):
    air = Air(SYSTEM, Snr("budget", csi_rs_db="budget"))
    found = air.expected_pilot_noise(air.sound(pair).uplink, 32, True, torch.device("cpu"))
    expected = NOISE_DBM - 35 + 120 - 10 * math.log10(32 * 4)
    assert float(decibels(found[:200]).mean()) == pytest.approx(expected, abs=0.1)
    assert (found > 0).all() and found.isfinite().all()


def test_a_timing_offset_is_a_delay(pair):
    air = Air(SYSTEM, conditions=Conditions(timing_offset_ns=130, timing="extreme"))
    offsets_hz = (torch.arange(8) - 3.5) * 720e3
    batch, ramp = air.sound(pair), phasor(-2 * math.pi * offsets_hz * 130e-9)
    measured = air.measure(batch, ANTENNAS).channel
    late, early = (
        (measured - unit_power(pair.downlink) * turn).abs().amax((1, 2, 3)) < 1e-4
        for turn in (ramp, ramp.conj())
    )
    assert (late ^ early).all() and 0.4 < late.float().mean() < 0.6
    assert torch.equal(batch.downlink, pair.downlink)


def test_own_ports_cost_each_user_their_overhead():
    air = Air(SYSTEM, conditions=Conditions(pilot_overhead=True))
    shares = [air.data_share(ports) for ports in (ANTENNAS, dft_ports(True), dft_ports())]
    assert shares == pytest.approx([1 - ports / (5 * 14 * 12) for ports in (32, 32, 160)])
    assert Air(SYSTEM).data_share(dft_ports()) == 1


def test_the_downlink_snr(pair):
    budget = decibels(Air(SYSTEM).downlink_snr(pair.downlink))[[0, -1]]
    assert budget.tolist() == pytest.approx([35 - NOISE_DBM - 120, 35 - NOISE_DBM - 140], abs=1e-3)
    assert (Air(SYSTEM, Snr(downlink_db=20)).downlink_snr(pair.downlink) == 100).all()
    assert Air(SYSTEM, has_path_loss=False).downlink_snr(pair.downlink) is None
    with pytest.raises(InputError, match="needs channels with path loss"):
        Air(SYSTEM, Snr("budget"), has_path_loss=False)


def test_the_noise_is_circular_with_unit_power():
    noise = FixedNoise().normal(Stream.PILOTS, torch.empty(1000, 100))
    assert float(power(noise).mean()) == pytest.approx(1, abs=0.02)
    assert noise.square().mean().abs() < 0.02


@given(st.lists(st.integers(0, 699), min_size=1, max_size=300))
def test_a_samples_noise_follows_its_row_in_any_order(rows):
    whole = FixedNoise(1, 2).normal(Stream.UPLINK, torch.empty(700, 3))
    picked = FixedNoise(1, 2, rows=np.unique(rows)[::-1])
    for noise in (picked, FixedNoise(1, 2).held(700)._replace(rows=picked.rows)):
        found = noise.normal(Stream.UPLINK, torch.empty(len(picked.rows), 3))
        assert_close(found, whole[picked.rows.tolist()])
