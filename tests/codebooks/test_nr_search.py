"""How well the UE searches the standard codebooks, and what its choice must not depend on."""

import itertools
import math

import pytest
import torch

from csilab.channels.urban import UrbanMacro
from csilab.codebooks.nr.coefficients import Coefficients, quantize, select
from csilab.codebooks.nr.distortion import unexplained
from csilab.codebooks.nr.rel16 import Rel16
from csilab.codebooks.nr.rel17 import Rel17
from csilab.codebooks.nr.type1 import Type1, Type1Fields
from csilab.codebooks.search import port_coefficients
from csilab.metrics.rates import single_user_rate
from csilab.phy.linalg import phasor, power, subband_layers, unit_norm
from csilab.phy.records import Measurement
from csilab.phy.system import System

SYSTEM = System(ue_antennas=4)
CODEBOOKS = {
    "type1": lambda: Type1(SYSTEM),
    "type1 mode 2 rank 2": lambda: Type1(SYSTEM, mode=2, rank=2),
    "type1 by rate": lambda: Type1(SYSTEM, rank=2, objective="rate"),
    "rel16": lambda: Rel16(SYSTEM),
    "rel16 rank 4": lambda: Rel16(SYSTEM, rank=4),
    "rel17": lambda: Rel17(SYSTEM),
    "rel17 two taps": lambda: Rel17(SYSTEM, 32, 6, 3, "eigenvector"),
}


@pytest.fixture(scope="module")
def channel():
    return UrbanMacro(SYSTEM).sample(96).downlink


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.complex64)


def encode(codebook, channel):
    return codebook.encode(Measurement(channel, None))


def sgcs(estimate, channel):
    """[sample, layer], against each subband's eigenvectors."""
    layers = unit_norm(subband_layers(channel, estimate.shape[1]), 2)
    return power((unit_norm(estimate, 2).conj() * layers).sum(2)).mean(-1)


def score(codebook, channel):
    return sgcs(codebook.decode(encode(codebook, channel), None).coefficients, channel)


def same(first, second):
    return all(torch.equal(a, b) for a, b in zip(first.fields, second.fields, strict=True))


@pytest.mark.parametrize("name", CODEBOOKS)
def test_a_report_depends_on_neither_the_scale_nor_the_batch(name, channel):
    codebook = CODEBOOKS[name]()
    report = encode(codebook, channel)
    assert same(encode(codebook, channel * 2**-24), report)
    assert same(encode(codebook, channel * 2**10), report)
    codebook.cpu_block = 7
    assert same(encode(codebook, channel), report)


@pytest.mark.parametrize("name", [name for name in CODEBOOKS if name != "rel17"])
def test_the_gain_and_phase_of_each_subband_play_no_part(name, channel):
    codebook = CODEBOOKS[name]()
    assert not codebook.coherent
    scrambled = channel * normal(len(channel), 1, 1, 8)
    assert (score(codebook, scrambled) - score(codebook, channel)).mean(0).abs().max() < 1e-4


@pytest.mark.parametrize("name", CODEBOOKS)
def test_decode_gives_the_conjugate_precoder(name, channel):
    codebook = CODEBOOKS[name]()
    report = encode(codebook, channel)
    estimate = unit_norm(codebook.decode(report, None).coefficients, 2)
    gain = (estimate * codebook.precoder(report).permute(0, 3, 2, 1)).sum(2).abs()
    torch.testing.assert_close(gain, torch.full_like(gain, codebook.rank**-0.5))


@pytest.mark.parametrize("array", [(2, 1), (4, 1), (2, 2), (3, 2)])
@pytest.mark.parametrize(("mode", "rank"), list(itertools.product((1, 2), (1, 2))))
def test_type1_finds_the_best_of_all_reports(array, mode, rank):
    system = System(*array, subbands=3, ue_antennas=2, users=1)
    codebook = Type1(system, None, mode, rank)
    channel = normal(20, 2, codebook.csi_rs_ports, 3)
    sizes = (*codebook.choices.shape[:3], 2 ** codebook.widths[3])
    *wideband, i2 = torch.cartesian_prod(*map(torch.arange, sizes)).T
    precoders = codebook.precoder(codebook.report(Type1Fields(*wideband, i2[:, None])))[:, 0]
    layers = unit_norm(subband_layers(channel, rank), 2)
    gains = power(torch.einsum("slpt,wpl->stwl", layers, precoders)).sum(-1)
    best = gains.unflatten(2, (-1, sizes[3])).amax(3).mean(1).amax(1)
    torch.testing.assert_close(score(codebook, channel).mean(1), best)

    codebook = Type1(system, None, mode, rank, "rate")
    channel = channel / power(channel).mean((1, 2), keepdim=True).sqrt()
    received = torch.einsum("srpt,wpl->stwrl", channel, precoders)
    rates = (torch.eye(rank) + received.mH @ received).det().real.log2()
    best = rates.unflatten(2, (-1, sizes[3])).amax(3).mean(1).amax(1)
    estimate = codebook.decode(encode(codebook, channel), None).coefficients
    # The search breaks ties with a thousandth of the first layer's rate.
    rate = single_user_rate(channel, estimate, torch.ones(20))
    torch.testing.assert_close(rate, best, rtol=1e-3, atol=0)


@pytest.mark.parametrize(("subbands", "number"), [(8, 6), (13, 2), (8, 8), (26, 4)])
def test_rel16_finds_its_own_precoders_again(subbands, number):
    system = System(subbands=subbands)
    codebook = Rel16(system, param_combination=number)
    report = encode(codebook, UrbanMacro(system).sample(64).downlink)
    exact = codebook.decode(report, None).coefficients * normal(64, 1, 1, subbands)
    assert score(codebook, exact).mean() > 0.985


def test_layers_come_in_the_order_of_the_eigenvectors(channel):
    codebook = Rel16(SYSTEM, rank=4)
    report = encode(codebook, channel)
    estimate = codebook.decode(report, None).coefficients
    for shift in 1, 2, 3:
        swapped = sgcs(estimate.roll(shift, 1), channel).mean(0)
        assert (sgcs(estimate, channel).mean(0) > 2 * swapped).all()
    assert report.bits.max() == codebook.max_bits


def test_the_quantizer_keeps_what_lies_on_its_levels():
    generator = torch.Generator().manual_seed(0)
    i24, i25 = (torch.randint(n, (50, 1, 2, 8), generator=generator) for n in (8, 16))
    i23 = torch.stack([torch.full((50, 1), 15), torch.arange(50)[:, None] % 15 + 1], -1)
    i24[:, :, 0, 0], i25[:, :, 0, 0], i24[:, :, 1, 5] = 7, 0, 7
    exact = Coefficients(torch.ones_like(i24), i23, i24, i25)
    found = quantize(exact.values() * normal(50, 1, 1, 1), i23[..., 0] * 0, exact.i17 > 0)
    torch.testing.assert_close(found.values(), exact.values())


def test_the_quantizer_beats_plain_rounding():
    values = normal(2000, 1, 1, 32)
    strongest = power(values).flatten(2).argmax(2)
    found = quantize(values, strongest, select(power(values), strongest, 32), prune=False)
    rounding = ((math.log(2) / 2) ** 2 + (math.pi / 8) ** 2) / 12
    assert unexplained(values, found.values()).sum() / power(values).sum() < 0.75 * rounding


@pytest.mark.parametrize("search", ["coherent", "eigenvector"])
def test_rel17_with_one_tap_quantizes_the_port_coefficients(search):
    channel = normal(200, 4, 32, 8)
    codebook = Rel17(SYSTEM, rank=2, search=search)
    coefficients = codebook.decode(encode(codebook, channel), None).coefficients
    assert coefficients.shape == (200, 2, 32, 1)
    true = unit_norm(port_coefficients(channel, search, 2), 2)
    assert power((unit_norm(coefficients[..., 0], 2).conj() * true).sum(2)).min() > 0.97


@pytest.mark.parametrize(
    ("search", "delay"), [("coherent", 1), ("coherent", 3), ("eigenvector", -2)]
)
def test_rel17_finds_the_second_tap_and_leaves_the_first_in_place(search, delay):
    channel = torch.zeros(1, 1, 16, 8, dtype=torch.complex64)
    channel[..., 2, :] = 1
    channel[..., 13, :] = 0.5j * phasor(-2 * math.pi * delay * torch.arange(8) / 8)
    codebook = Rel17(System(), 16, 5, search=search)
    report = encode(codebook, channel)
    assert report.fields.i16.tolist() == [abs(delay) - 1]
    torch.testing.assert_close(codebook.decode(report, None).coefficients, channel)


def falling_ports(db_per_port):
    return normal(1000, 1, 32, 8) * 10 ** (-db_per_port / 20 * (torch.arange(32)[:, None] % 16))


def test_rel17_brings_the_bitmap_back_only_in_a_shorter_report():
    sizes = encode(Rel17(System()), falling_ports(1)).bits
    assert sizes.max() == 231
    assert 0.05 < (sizes < 231).float().mean() < 0.95


@pytest.mark.parametrize("number", range(1, 7))
@pytest.mark.parametrize("db_per_port", [0, 0.5, 1.5])
def test_rel17_states_its_own_error(number, db_per_port):
    codebook, channel = Rel17(System(), 32, number), falling_ports(db_per_port)
    report = encode(codebook, channel)
    coefficients, variance = codebook.decode(report, None)
    true = channel.mean(-1, keepdim=True)
    if codebook.num_taps == 2:
        delay = codebook.delays[report.fields.i16 + 1][:, None, None]
        true = true + (channel * delay).mean(-1, keepdim=True) * delay.conj()
    overlap = (true * coefficients.conj()).sum((2, 3), keepdim=True)
    true = true * power(coefficients).sum((2, 3), keepdim=True) / overlap
    error = power(true - coefficients).mean(-1)
    assert 2 / 3 < (error / variance).mean() < 3 / 2
    assert 2 / 3 < error.sum() / variance.sum() < 3 / 2


@pytest.mark.gpu
@pytest.mark.parametrize("name", CODEBOOKS)
def test_cuda_agrees_with_the_cpu(name, channel):
    on_cpu, on_cuda = CODEBOOKS[name](), CODEBOOKS[name]().cuda()
    difference = score(on_cuda, channel.cuda()).cpu() - score(on_cpu, channel)
    assert difference.mean(0).abs().max() < 2e-3

    report = encode(on_cuda, channel.cuda())
    bits = on_cuda.pack(report)
    assert same(on_cuda.unpack(bits), report)
    received = on_cpu.unpack(type(bits).from_strings(bits.strings()))
    torch.testing.assert_close(on_cuda.precoder(report).cpu(), on_cpu.precoder(received))
