"""The coefficient generator against the equations of TR 38.901, written out ray by ray."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from csilab.channels.antennas import local_axes
from csilab.channels.coefficients import Propagation, Rays
from csilab.phy.system import System


def rotation(bearing, tilt, slant):
    """(7.1-2), as a product of three turns."""

    def turn(angle, i, j):
        matrix = np.eye(3)
        matrix[[i, j], [i, j]] = np.cos(angle)
        matrix[i, j], matrix[j, i] = -np.sin(angle), np.sin(angle)
        return matrix

    return turn(bearing, 0, 1) @ turn(tilt, 2, 0) @ turn(slant, 1, 2)


def unit_vector(phi, theta):
    return np.array([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)])


def field(phi, theta, orientation, slant, directional):
    """(7.1-11) and (7.1-15), with Table 7.3-1 and polarization model 2."""
    a, b, c = orientation
    x, y, z = rotation(a, b, c).T @ unit_vector(phi, theta)
    vertical = min(12 * ((np.degrees(np.arccos(z)) - 90) / 65) ** 2, 30)
    horizontal = min(12 * (np.degrees(np.arctan2(y, x)) / 65) ** 2, 30)
    gain = 10 ** ((8 - min(vertical + horizontal, 30)) / 20) if directional else 1
    psi = np.arctan2(
        np.sin(c) * np.cos(phi - a) + np.sin(b) * np.cos(c) * np.sin(phi - a),
        np.sin(c) * np.cos(theta) * np.sin(phi - a)
        + np.cos(c) * (np.cos(b) * np.sin(theta) - np.sin(b) * np.cos(theta) * np.cos(phi - a)),
    )
    return gain * np.array([np.cos(psi + slant), np.sin(psi + slant)])


def centered(count):
    return np.arange(count) - (count - 1) / 2


def one_ray(system, angles, matrix, delay_s, ue_orientation, crossed, bearing, carrier_hz):
    aod, zod, aoa, zoa = angles
    mast = bearing, np.radians(system.tilt_deg), 0
    wavenumber = 2 * np.pi * carrier_hz / system.downlink_hz
    _, across, up = rotation(*mast).T @ unit_vector(aod, zod)
    sent = [
        field(aod, zod, mast, slant, True) * np.exp(1j * wavenumber * (h * across + v * up))
        for slant in ([-np.pi / 4, np.pi / 4] if system.polarizations == 2 else [0])
        for h in centered(system.horizontal) * system.horizontal_spacing
        for v in centered(system.vertical) * system.vertical_spacing
    ]
    _, across, _ = rotation(*ue_orientation).T @ unit_vector(aoa, zoa)
    slants = [0, np.pi / 2] if crossed and system.ue_antennas % 2 == 0 else [0]
    heard = [
        field(aoa, zoa, ue_orientation, slant, False) * np.exp(1j * wavenumber * y * across)
        for slant in slants
        for y in centered(system.ue_antennas // len(slants)) / 2
    ]
    band = np.exp(-2j * np.pi * system.subband_offsets_hz().double().numpy() * delay_s)
    return (np.array(heard) @ matrix @ np.array(sent).T)[..., None] * band


@given(
    horizontal=st.integers(1, 13),
    vertical=st.integers(1, 6),
    polarizations=st.integers(1, 2),
    subbands=st.integers(1, 21),
    ue_antennas=st.integers(1, 6),
    crossed=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_it_equals_the_sum_over_rays(
    horizontal, vertical, polarizations, subbands, ue_antennas, crossed, seed
):
    system = System(
        horizontal, vertical, polarizations, subbands, ue_antennas, users=1, vertical_spacing=0.8
    )
    rng = np.random.default_rng(seed)
    runs, slot = ((2, 3), (0, 5), (3, 1)), np.array([4, 1, 0, 5, 2])
    ray_slot = np.repeat(slot, [3, 3, 1, 1, 1])
    angles = rng.uniform(0, np.pi, (4, 9)) * np.array([[2], [1], [2], [1]])
    delay_s = rng.uniform(0, 2e-6, (2, 3))
    parts = rng.standard_normal((2, 2, 2, 9))
    orientation, bearing = rng.uniform(-np.pi, np.pi, (3, 2)), rng.uniform(-np.pi, np.pi)

    expected = np.zeros((2, *system.sample_shape), complex)
    for ray, index in enumerate(ray_slot):
        link, matrix = index // 3, parts[0, ..., ray] + 1j * parts[1, ..., ray]
        ends = orientation[:, link], crossed, bearing
        expected[link] += one_ray(system, angles[:, ray], matrix, delay_s.flat[index], *ends, 3e9)

    rays = Rays(
        torch.tensor(angles).float(), runs, torch.tensor(slot), torch.tensor(delay_s).float()
    )
    axes = torch.tensor(local_axes(*orientation)).float()
    propagation = Propagation(system, rays, axes, 1 + crossed, bearing)
    channel = propagation.channel(torch.tensor(parts).float(), 3e9)
    assert channel.dtype == torch.complex64
    assert np.abs(channel.numpy() - expected).max() < 1e-4 * np.abs(expected).max()


def single_ray(system, aod, zod, delay_s=0.0):
    angles = torch.tensor([[aod], [zod], [0.3], [1.2]])
    rays = Rays(angles, ((1, 1),), torch.tensor([0]), torch.tensor([[delay_s]]))
    transfer = torch.zeros(2, 2, 2, 1)
    transfer[0, 0, 0] = 1
    propagation = Propagation(system, rays, torch.eye(3)[..., None])
    shape = system.polarizations, system.horizontal, system.vertical, system.subbands
    carriers = system.downlink_hz, system.uplink_hz
    return [propagation.channel(transfer, carrier).view(shape)[0] for carrier in carriers]


def test_a_ray_on_the_grid_peaks_at_one_port_and_scales_with_the_carrier():
    system = System(horizontal=8, tilt_deg=0.0)
    across, up, tap = 2 * 3 / 8, 2 * 1 / 4, 2
    zod = math.acos(up)
    delay_s = tap / (system.subbands * system.subband_hz)
    links = single_ray(system, math.asin(across / math.sin(zod)), zod, delay_s)
    for link, ratio in zip(links, (1, system.uplink_hz / system.downlink_hz), strict=True):
        ports = torch.fft.ifft(torch.fft.fft2(link, dim=(0, 1))).abs().square()
        assert np.unravel_index(int(ports.argmax()), ports.shape) == (3, 1, tap)
        assert (ports.max() / ports.sum() > 0.9999) == (ratio == 1)
        steps = (link[1, 0, 0] / link[0, 0, 0]).angle(), (link[0, 1, 0] / link[0, 0, 0]).angle()
        assert steps == pytest.approx((math.pi * across * ratio, math.pi * up * ratio), abs=1e-5)


def test_a_zenith_past_a_pole_is_folded_back():
    system = System()
    torch.testing.assert_close(single_ray(system, 0.4, -1.3), single_ray(system, 0.4, 1.3))


def test_a_ray_along_the_arrays_axis_keeps_its_power():
    downlink, _ = single_ray(System(polarizations=1, tilt_deg=0.0), 0.0, 0.0)
    attenuation_db = 12 * (90 / 65) ** 2
    torch.testing.assert_close(
        downlink.abs(), torch.full((4, 4, 8), 10 ** (0.4 - attenuation_db / 20))
    )
