import math

import numpy as np
import pytest
import scipy.io
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import beta

from csilab.codebooks.beams.dft import Dft
from csilab.codebooks.beams.grassmannian import Grassmannian
from csilab.codebooks.beams.rvq import Rvq
from csilab.codebooks.beams.steering import nearest_steering, steering_vectors
from csilab.errors import InputError
from csilab.phy.records import Measurement
from csilab.phy.system import System

KINDS = [Dft, Rvq, Grassmannian]


def linear(horizontal):
    return System(horizontal, vertical=1, polarizations=1, subbands=1, users=1)


def noise(*shape, seed=0):
    return torch.randn(shape, dtype=torch.complex64, generator=torch.Generator().manual_seed(seed))


def mean_gain(codebook, h):
    report = codebook.encode(Measurement(h[:, None, :, None], None))
    w = codebook.decode(report, None).coefficients[:, 0, :, 0].conj()
    return ((h * w).sum(1).abs() / h.norm(dim=1)).square().mean().item()


@given(st.sampled_from(KINDS), st.integers(1, 5), st.integers(1, 3), st.integers(0, 99))
def test_each_subband_reports_the_beam_of_equation_2(kind, bits, receivers, seed):
    codebook = kind(System(3, 2, 2, subbands=3, ue_antennas=receivers), bits=bits)
    h = noise(7, receivers, 12, 3, seed=seed)
    words = codebook.arrays()["codewords"]
    received = torch.einsum("sram,ka->smkr", h, words).abs().square().sum(-1)
    report = codebook.encode(Measurement(h, None))
    assert torch.equal(report.fields.beam, received.argmax(-1))
    assert report.bits.tolist() == [3 * bits] * 7 and codebook.max_bits == 3 * bits
    estimate = codebook.decode(report, None).coefficients
    assert torch.equal(estimate[:, 0].mH, words[report.fields.beam])
    torch.testing.assert_close(words.norm(dim=1), torch.ones(2**bits))
    for scale in 2.0**-48, 2.0**10:
        scaled = codebook.encode(Measurement(h * scale, None))
        assert torch.equal(scaled.fields.beam, report.fields.beam)


def test_a_zero_channel_gets_a_beam():
    codebook = Dft(linear(4), bits=2)
    report = codebook.encode(Measurement(torch.zeros(2, 2, 4, 1, dtype=torch.complex64), None))
    assert report.fields.beam.tolist() == [[0], [0]]


@pytest.mark.parametrize(("antennas", "bits"), [(2, 3), (4, 4), (32, 6)])
def test_rvq_has_the_closed_form_mean_gain(antennas, bits):
    gains = [
        mean_gain(Rvq(linear(antennas), bits=bits, seed=seed), noise(300, antennas, seed=seed))
        for seed in range(100)
    ]
    expected = 1 - 2**bits * beta(2**bits, antennas / (antennas - 1))
    assert np.mean(gains) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("antennas", "bits", "best_known"),
    [
        (2, 2, 0.57735),
        (2, 3, 0.79410),
        (4, 3, 0.37796),
        (4, 4, 0.44721),
        (4, 5, 0.57735),
        (4, 6, 0.68716),
        (8, 2, 0),
    ],
)
def test_packings_reach_the_best_known_coherence(antennas, bits, best_known):
    words = Grassmannian(linear(antennas), bits=bits).codewords
    coherence = (words @ words.mH).abs().triu(1).max()
    assert coherence == pytest.approx(best_known, rel=0.005, abs=1e-6)


@pytest.mark.parametrize("bits", [2, 3, 5])
def test_dft_beams_are_the_rows_of_an_inverse_dft(bits):
    expected = np.fft.ifft(np.eye(2**bits), norm="forward")[:, np.arange(8) % 2**bits] / 8**0.5
    np.testing.assert_allclose(Dft(linear(8), bits=bits).codewords, expected, atol=1e-6)


def test_the_angle_grid_takes_even_steps_over_180_degrees():
    words = Dft(linear(4), bits=3, grid="angle").codewords
    expected = torch.exp(1j * math.pi * torch.cos(torch.arange(8) * math.pi / 8))
    steps = words[:, 1] / words[:, 0]
    assert (steps[:, None] - expected).abs().amin(0).max() < 1e-5


def test_dft_on_a_planar_array_is_type_1_at_its_size():
    codebook = Dft(System(), bits=10)
    grid = np.exp(2j * np.pi * np.outer(np.arange(16), np.arange(4)) / 16)
    cophase = np.array([[1, 1j**n] for n in range(4)])
    expected = np.kron(cophase, np.kron(grid, grid)) / 32**0.5
    np.testing.assert_allclose(codebook.codewords, expected, atol=1e-5)
    assert Dft(System(), bits=4).split == (1, 3, 0)


@pytest.mark.parametrize("system", [linear(16), System(4, 3, 2), System(1, 4, 1, users=1)])
def test_the_nearest_steering_vector_of_a_ray_is_that_ray(system):
    rays = steering_vectors(system, torch.rand(50, 3, generator=torch.Generator().manual_seed(0)))
    found = nearest_steering(system, rays * noise(50, 1))
    assert (found.conj() * rays).sum(1).abs().square().min() > 0.993


@pytest.mark.parametrize("kind", KINDS)
def test_ports_and_bad_sizes_are_refused(kind):
    with pytest.raises(InputError, match="selector=antennas"):
        kind(System(), num_ports=32)
    for bits in 0, 15, 2.5:
        with pytest.raises(InputError, match=f"codebook.bits={bits} "):
            kind(System(), bits=bits)


@pytest.mark.reference
def test_dft_has_the_known_gains_on_the_berlin_channels(shared):
    h = scipy.io.loadmat(shared / "files" / "BERLIN_UMA_LOS.mat")["H"].T
    gains = [mean_gain(Dft(linear(32), bits=b), torch.tensor(h).cfloat()) for b in (4, 6)]
    assert gains == pytest.approx([0.357, 0.717], abs=0.001)
