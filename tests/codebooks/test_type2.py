import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from csilab.codebooks.ideal import Ideal
from csilab.codebooks.type2 import Type2
from csilab.errors import InputError
from csilab.phy.linalg import phasor, power
from csilab.phy.records import Measurement
from csilab.phy.system import System

SYSTEM = System()


def through(codebook, coefficients, groups):
    report = codebook.encode(Measurement(coefficients[:, None, :, None], groups))
    return report, codebook.decode(report, groups)


def test_a_worked_example():
    amplitudes = torch.tensor([[2 ** (-3 / 8), 2 ** (-3 / 8 - 1), 1, 2**-1.5, 1e-4]])
    steps, groups = torch.tensor([[3, 15, 0, 8, 1]]), torch.tensor([[0, 0, 1, 1, 1]])
    sent = amplitudes * phasor(steps * math.pi / 8)
    report, feedback = through(Type2(SYSTEM, 5), sent * (3e-8 - 4e-8j), groups)
    fields = [field[0].tolist() for field in report.fields]
    assert fields == [0, 3, [0, 2, 0, 3, 7], [3, 15, 0, 8, 1]]
    assert report.bits.tolist() == [5 + 1 + 7 * 5]
    sent[0, 4] *= 2**-3.5 / 1e-4
    assert_close(feedback.coefficients[:, 0, :, 0], sent)


@given(
    st.integers(1, 40), st.integers(1, 8), st.integers(1, 6), st.integers(1, 8), st.integers(0, 99)
)
def test_each_field_fits_its_bits(count, wideband, amplitude, phase, seed):
    torch.manual_seed(seed)
    coefficients = torch.randn(8, count, dtype=torch.complex64) * torch.rand(8, count) ** 8
    codebook = Type2(SYSTEM, count, "coherent", wideband, amplitude, phase)
    report, feedback = through(codebook, coefficients, torch.randint(2, (8, count)))
    widths = list(zip(report.fields, (1, wideband, amplitude, phase), strict=True))
    assert all(field.min() >= 0 and field.max() < 2**bits for field, bits in widths)
    assert (report.bits == sum(field[0].numel() * bits for field, bits in widths)).all()
    strongest = coefficients.abs().argmax(1, keepdim=True)
    assert (feedback.coefficients[:, 0, :, 0].gather(1, strongest) == 1).all()


def test_the_stated_error_variance_is_the_measured_one(gaussian):
    coefficients, groups = gaussian(2000, 32), (torch.arange(32) // 16).expand(2000, -1)
    _, (decoded, variance) = through(Type2(SYSTEM), coefficients, groups)
    relative = coefficients / coefficients.gather(1, coefficients.abs().argmax(1, keepdim=True))
    error = power(decoded[:, 0, :, 0] - relative)
    # The two peaks are sent almost exactly, which the stated variance does not know.
    for part in (relative.abs() < 0.08, (relative.abs() > 0.15) & (relative.abs() < 0.6)):
        assert 0.6 < error[part].mean() / variance[:, 0][part].mean() < 1.5


@pytest.mark.parametrize("search", ["coherent", "eigenvector"])
def test_only_the_coherent_ue_sees_the_phase_between_subbands(gaussian, search):
    channel, groups = gaussian(4, 1, 32, 8), (torch.arange(32) // 16).expand(4, -1)
    first, second = (
        Type2(SYSTEM, search=search).encode(Measurement(each, groups)).fields.phases
        for each in (channel, channel * gaussian(4, 1, 1, 8))
    )
    assert torch.equal(first, second) == (search == "eigenvector")


def test_ideal_sends_the_sum_over_subbands(gaussian):
    channel, groups = gaussian(3, 1, 32, 8), torch.zeros(3, 32, dtype=torch.long)
    feedback = Ideal().decode(Ideal().encode(Measurement(channel, groups)), groups)
    assert_close(feedback.coefficients, channel.sum(-1, keepdim=True))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"num_ports": None}, "selector=antennas"),
        ({"search": "best"}, "codebook.search=best"),
        ({"phase_bits": 0}, "codebook.phase_bits=0"),
    ],
)
def test_bad_settings_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        Type2(SYSTEM, **keys)
