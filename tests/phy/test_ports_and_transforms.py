import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from csilab.channels.coefficients import Propagation, Rays
from csilab.phy.dft import DftBasis
from csilab.phy.linalg import divide, leading_layers, power, unit_norm, unit_power
from csilab.phy.ports import BeamformedPorts, DftPorts
from csilab.phy.records import PortRequest, Uplink
from csilab.phy.system import System
from csilab.selectors.classical import Strongest


def test_the_transform_is_a_zero_padded_fft(gaussian, every_system):
    system, basis, channel = (
        every_system,
        DftBasis(every_system),
        gaussian(16, *every_system.sample_shape),
    )
    panel = channel.unflatten(2, (2, system.horizontal, system.vertical)).numpy()
    padded = np.fft.fft2(panel, (4 * system.horizontal, 4 * system.vertical), (3, 4))
    fine = np.fft.ifft(padded, norm="ortho") / math.sqrt(system.elements)
    rotations = torch.arange(16)
    found, grid = basis.transform(channel, rotations), basis.grid_power(channel)
    for r in range(16):
        expected = torch.from_numpy(fine[:, :, :, r // 4 :: 4, r % 4 :: 4]).to(torch.complex64)
        assert_close(found[r], expected[r].flatten(1, 3))
        powers = power(expected).mean(1).movedim(-1, 2).flatten(3)
        assert_close(grid[..., r, :], powers, rtol=1e-4, atol=1e-5)
    assert_close(basis.grid_power(channel, paired=True), grid.mean(1, keepdim=True))
    assert_close(basis.inverse(found, rotations), channel)


def test_a_ray_on_the_grid_is_the_same_port_in_both_links():
    system = System(tilt_deg=0.0)
    # Beams 1 + 1/4 of four across, 3 + 2/4 of four upward, and delay 3 of eight.
    across, up = 2 * 1.25 / 4, 2 * (3.5 / 4 - 1)
    zenith = math.acos(up)
    angles = torch.tensor([[math.asin(across / math.sin(zenith))], [zenith], [0], [math.pi / 2]])
    delay_s = torch.tensor([[3 / (8 * system.subband_hz)]])
    rays = Rays(angles, ((1, 1),), torch.tensor([0]), delay_s)
    propagation, transfer = (
        Propagation(system, rays, torch.eye(3)[..., None]),
        torch.zeros(2, 2, 2, 1),
    )
    transfer[0, 0, 0] = 1
    port = (1 * 4 + 3) * 8 + 3
    for carrier_hz in (system.downlink_hz, system.uplink_hz):
        channel = propagation.channel(transfer, carrier_hz)
        ports = Strongest(system)(Uplink(channel, torch.zeros(1)), PortRequest(2)).ports
        assert int(ports.rotation) == 1 * 4 + 2
        assert sorted(ports.indices[0].tolist()) == [port, 128 + port]
        share = float(ports.captured(ports.measure(channel)) / power(channel).sum())
        assert (share > 0.9999) if carrier_hz == system.downlink_hz else (0.98 < share < 0.9999)


@pytest.mark.parametrize("kind", ["dft", "dense"])
def test_ports_measure_with_their_weights(gaussian, kind):
    system = System(ue_antennas=2)
    if kind == "dft":
        basis, indices = DftBasis(system), torch.tensor([[3, 4, 200], [255, 0, 17]])
        ports = DftPorts(basis, indices, torch.tensor([5, 10]))
        assert ports.groups.tolist() == [[0, 0, 1], [1, 0, 0]]
        weights = basis.inverse(torch.eye(256)[indices].view(2, 3, 32, 8) + 0j, ports.rotation)
    else:
        directions = torch.linalg.qr(gaussian(2, 256, 3)).Q.mT.reshape(2, 3, 32, 8)
        gains, mixing = torch.tensor([[1, 2, 3], [0.5, 1, 4]]), torch.linalg.qr(gaussian(3, 3)).Q
        ports = BeamformedPorts(directions, gains, mixing)
        weights = torch.einsum("pi,si,siam->spam", mixing, gains + 0j, directions)
    channel = gaussian(2, 2, 32, 8)
    measured = ports.measure(channel)
    assert_close(measured, torch.einsum("suam,spam->supm", channel, weights.conj()))
    projected = channel.flatten(2) @ torch.linalg.pinv(weights.flatten(2)) @ weights.flatten(2)
    assert_close(ports.expand(measured.sum(-1, keepdim=True)).flatten(2), projected)
    assert_close(ports.captured(ports.measure(channel)), power(projected).sum((1, 2)))
    assert_close(ports.peak_power() * torch.ones(2), power(weights).sum((1, 2)).amax(1))


@pytest.mark.parametrize("scale", [1e-12, 1, 1e6])
def test_leading_layers_are_the_singular_vectors(gaussian, scale):
    rows = gaussian(5, 4, 9)
    _, values, vectors = torch.linalg.svd(rows, full_matrices=False)
    overlap = (leading_layers(scale * rows, 3) / scale * vectors[:, :3].conj()).sum(-1)
    assert_close(overlap.abs(), values[:, :3])


def test_zero_stays_zero_and_tiny_stays_exact(gaussian):
    x = gaussian(2, 6) * torch.tensor([[0], [1e-15]])
    assert_close(power(unit_power(x)).mean(1), torch.tensor([0.0, 1]))
    assert_close(power(unit_norm(x, 1)).sum(1), torch.tensor([0.0, 1]))
    assert_close(divide(torch.tensor([1, 2e-30]), torch.tensor([0, 1e-30])), torch.tensor([0.0, 2]))


def test_dft_ports_expand_one_coefficient_for_each_subband(gaussian):
    basis, indices, rotation = DftBasis(System()), torch.tensor([[3, 4, 200]]), torch.tensor([5])
    weights = basis.inverse(torch.eye(256)[indices].view(1, 3, 32, 8) + 0j, rotation)
    coefficients = gaussian(1, 2, 3, 8)
    expected = torch.einsum("slpm,spam->slam", coefficients, weights)
    assert_close(DftPorts(basis, indices, rotation).expand(coefficients), expected)
