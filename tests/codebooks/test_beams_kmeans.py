import math

import numpy as np
import pytest
import scipy.io
import torch

from csilab.channels.rays import RayModel
from csilab.codebooks.beams.dft import Dft
from csilab.codebooks.beams.kmeans import kmeans
from csilab.codebooks.type2 import Type2
from csilab.errors import InputError
from csilab.phy.records import Measurement
from csilab.phy.system import System

LINEAR = System(32, vertical=1, polarizations=1, subbands=1, users=1)
PLAIN = {"distance": "chordal", "codeword": "centroid"}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def rays(count, spread_deg=30, start_rad=1.0, seed=0, system=LINEAR):
    return RayModel(system, spread_deg, start_rad).sample(count, seed).downlink


def ports(count, num_ports=16):
    """Coefficients that fade port by port, as those of ranked DFT ports do."""
    decay = torch.logspace(0, -1, num_ports)[:, None]
    return torch.randn(count, 1, num_ports, 1, dtype=torch.complex64) * decay


def chunks(channel):
    return [Measurement(part, None) for part in channel.split(3000)]


def fit(codebook, channel):
    """Fits on nine tenths, and validates on the rest."""
    cut = len(channel) - len(channel) // 10
    return codebook.fit(chunks(channel[:cut]), chunks(channel[cut:]))


def decoded(codebook, h):
    groups = (torch.arange(h.shape[2], device=h.device) % 2).expand(len(h), -1)
    return codebook.decode(codebook.encode(Measurement(h, groups)), groups)


def gain(codebook, h):
    w = decoded(codebook, h).coefficients.conj()
    received = (h * w / w.norm(dim=2, keepdim=True)).sum(2).norm(dim=1)
    return (received / torch.linalg.matrix_norm(h.movedim(3, 1), 2)).square().mean().item()


@pytest.mark.parametrize(
    ("spread_deg", "settings", "expected"),
    [
        (30, {}, 0.587),
        (180, {}, 0.445),
        (30, PLAIN, 0.587),
        (30, {"distance": "euclidean", "codeword": "centroid"}, 0.537),
    ],
)
def test_gains_on_the_ray_model(spread_deg, settings, expected):
    codebook = kmeans(LINEAR, bits=4, **settings)
    log = fit(codebook, rays(12_000, spread_deg))
    assert gain(codebook, rays(10_000, spread_deg, seed=1)) == pytest.approx(expected, abs=0.015)
    assert log.summary.startswith(f"Took {settings.get('distance', 'chordal')}")
    assert all(curve[-1] <= curve[0] for curve in log.curves.values())


@pytest.mark.parametrize(("bits", "per_beam"), [(2, 2), (4, 3), (6, 2), (6, 10), (8, 2)])
def test_the_default_keeps_up_with_dft_where_data_is_scarce(bits, per_beam):
    test, gains = rays(2000, 180, seed=99), []
    for seed in range(5):
        codebook = kmeans(LINEAR, bits=bits)
        fit(codebook, rays(per_beam * 2**bits + 10, 180, seed=seed))
        gains.append(gain(codebook, test))
    assert np.mean(gains) > 0.99 * gain(Dft(LINEAR, bits=bits), test)


def test_dft_is_taken_where_it_is_perfect_or_nothing_validates():
    dft = Dft(LINEAR, bits=5).codewords
    channel = dft.conj()[torch.randint(32, (500,))][:, None, :, None]
    codebook = kmeans(LINEAR, bits=5)
    assert fit(codebook, channel).summary.startswith("Took dft, as no variant")
    assert "no validation" in codebook.fit(chunks(rays(100)), []).summary
    assert torch.equal(codebook.codewords, dft)


@pytest.mark.parametrize("receivers", [1, 2])
def test_chordal_beams_ignore_each_samples_phase_and_scale(receivers):
    channel = rays(600, system=System(8, 1, 1, 1, receivers, users=1))
    scales = 10 ** (-8 * torch.rand(600)) * torch.exp(2j * math.pi * torch.rand(600))
    words = []
    for data in channel, channel * scales[:, None, None, None]:
        torch.manual_seed(1)
        codebook = kmeans(System(8, 1, 1, 1, receivers, users=1), bits=3, **PLAIN)
        fit(codebook, data)
        words.append(codebook.codewords)
    assert (words[0] * words[1].conj()).sum(1).abs().min() > 0.9999


@pytest.mark.parametrize("codeword", ["centroid", "steering"])
def test_planar_arrays_with_subbands_and_two_receivers(codeword):
    system = System(4, 2, 2, subbands=2, ue_antennas=2)
    codebook = kmeans(system, bits=4, codeword=codeword)
    fit(codebook, rays(1500, system=system))
    test = rays(1000, seed=1, system=system)
    assert gain(codebook, test) > gain(Dft(system, bits=4), test) + 0.02
    constant_modulus = (codebook.codewords.abs() - 0.25).abs().max() < 1e-5
    assert constant_modulus == (codeword == "steering")


@pytest.mark.parametrize("settings", [{}, PLAIN])
def test_an_update_starts_from_the_stored_beams_and_recovers(settings):
    earlier, later = kmeans(LINEAR, bits=4, **settings), kmeans(LINEAR, bits=4, **settings)
    fit(earlier, rays(3000))
    before = gain(earlier, rays(3000, seed=1))
    later.load_state_dict(earlier.state_dict())
    drifted = rays(3000, start_rad=1.4, seed=2)
    stale = gain(later, drifted[:2700])
    log = fit(later, drifted)
    assert log.curves["distortion/chordal_from_earlier"][0] == pytest.approx(1 - stale, abs=1e-4)
    assert stale < before - 0.2
    assert gain(later, rays(3000, start_rad=1.4, seed=3)) > before - 0.03


@pytest.mark.parametrize("num_ports", [None, 32])
def test_zero_channels_are_dropped_and_counted(num_ports):
    channel = rays(300)
    channel[:7] = channel[-2:] = 0
    codebook = kmeans(LINEAR, num_ports, bits=3)
    assert "dropping 7 " in fit(codebook, channel).summary
    assert decoded(codebook, channel).coefficients.isfinite().all()
    with pytest.raises(InputError, match=r"codebook.bits=3 .* fewer samples"):
        codebook.fit(chunks(channel[:14]), [])


@pytest.mark.parametrize("num_ports", [None, 32])
def test_identical_channels_are_served_exactly(num_ports):
    channel = rays(1).expand(200, -1, -1, -1)
    codebook = kmeans(LINEAR, num_ports, bits=6)
    fit(codebook, channel)
    assert gain(codebook, channel) > 0.9999


@pytest.mark.parametrize(
    ("num_ports", "key", "value"),
    [
        (None, "bits", 40),
        (None, "distance", "cosine"),
        (None, "iterations", 0),
        (None, "ports_per_index", 2),
        (32, "bits", 40),
        (32, "codeword", "steering"),
        (32, "ports_per_index", 4),
        (32, "search", "best"),
    ],
)
def test_bad_settings_are_refused(num_ports, key, value):
    with pytest.raises(InputError, match=f"codebook.{key}={value} "):
        kmeans(LINEAR, num_ports, **{key: value})


def test_the_product_quantizer_fills_type_2s_payload_and_no_more():
    for count in range(2, 130):
        codebook = kmeans(System(), count)
        indices = math.log2(len(codebook.scales)) + (count - 1) * math.log2(len(codebook.words))
        assert math.ceil(math.log2(count)) + indices == codebook.max_bits <= 6 + 7 * count
    assert [kmeans(System(), p).max_bits for p in (8, 12, 16, 32)] == [62, 90, 118, 230]


def test_the_product_quantizer_beats_type_2_and_knows_its_error():
    codebook, test = kmeans(System(), 16), ports(1000)
    fit(codebook, ports(2000))
    assert 1 - gain(codebook, test) < 0.6 * (1 - gain(Type2(System(), 16), test))

    coefficients, variance = decoded(codebook, test)
    target = test / test.gather(2, test.abs().argmax(2, keepdim=True))
    assert (coefficients - target).abs().square().mean() == pytest.approx(variance.mean(), rel=0.25)
    restored = kmeans(System(), 16)
    restored.load_state_dict(codebook.state_dict())
    for scale in 2.0**-48, 2.0**10:
        assert torch.equal(decoded(restored, test * scale).coefficients, coefficients)


def test_blocks_of_several_ports_trade_bits_for_error():
    train, test, gains = ports(1000), ports(500), []
    for size, payload in (1, 102), (2, 60), (4, 36):
        codebook = kmeans(System(), 16, bits=6, ports_per_index=size)
        fit(codebook, train)
        assert codebook.max_bits == payload
        gains.append(gain(codebook, test))
    assert gains[0] > gains[1] > gains[2] > 0.7


@pytest.mark.reference
@pytest.mark.parametrize(("bits", "least"), [(4, 1.05), (6, 0.995)])
def test_the_default_on_the_berlin_channels(shared, bits, least):
    h = scipy.io.loadmat(shared / "files" / "BERLIN_UMA_LOS.mat")["H"].T
    channel, gains = torch.tensor(h).cfloat()[:, None, :, None], []
    for _ in range(10):
        test, rest = channel[torch.randperm(2048)].tensor_split([205])
        codebook = kmeans(LINEAR, bits=bits)
        fit(codebook, rest)
        gains.append([gain(codebook, test), gain(Dft(LINEAR, bits=bits), test)])
    ours, dft = np.mean(gains, 0)
    assert ours > least * dft


@pytest.mark.gpu
@pytest.mark.parametrize("num_ports", [None, 16])
def test_cuda_fits_and_reports_as_the_cpu_does(num_ports):
    system = System(4, 2, 2, subbands=2, ue_antennas=2)
    train, test = rays(6000, 60, system=system), rays(2000, 60, seed=1, system=system)
    on_cpu, on_gpu = kmeans(system, num_ports), kmeans(system, num_ports).cuda()
    fit(on_cpu, train)
    fit(on_gpu, train.cuda())
    assert gain(on_gpu, test.cuda()) == pytest.approx(gain(on_cpu, test), abs=0.01)
    on_gpu.load_state_dict(on_cpu.state_dict())
    assert gain(on_gpu, test.cuda()) == pytest.approx(gain(on_cpu, test), abs=1e-4)
