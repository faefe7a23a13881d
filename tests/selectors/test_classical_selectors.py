import pytest
import torch
from torch.testing import assert_close

from csilab.phy.air import Air, Snr
from csilab.phy.dft import DftBasis
from csilab.phy.linalg import power, unit_power
from csilab.phy.records import Pair, PortRequest, Uplink
from csilab.phy.system import System
from csilab.selectors.classical import Paired, Static, Strongest, Wiener
from csilab.selectors.ranking import wiener_power

SYSTEM = System()
BASIS = DftBasis(SYSTEM)


def on_ports(amplitudes, rotation=0):
    coefficients = torch.zeros(256, dtype=torch.complex64)
    coefficients[list(amplitudes)] = torch.tensor(list(amplitudes.values())) + 0j
    return BASIS.inverse(coefficients.view(1, 1, 32, 8), torch.tensor([rotation]))


def chosen(selector, channel, request):
    ports = selector(Uplink(channel, torch.zeros(1)), request).ports
    return int(ports.rotation), ports.indices[0].tolist()


@pytest.mark.parametrize("rotation", [0, 6, 15])
def test_each_rule_finds_planted_ports(rotation):
    channel = on_ports({3: 5, 77: 4, 40: 3, 128 + 40: 2.9, 128 + 9: 1}, rotation)
    assert chosen(Strongest(SYSTEM), channel, PortRequest(3)) == (rotation, [3, 77, 40])
    assert chosen(Strongest(SYSTEM), channel, PortRequest(4, True)) == (rotation, [3, 77, 168, 137])
    assert chosen(Paired(SYSTEM), channel, PortRequest(4)) == (rotation, [3, 40, 131, 168])
    assert chosen(Paired(SYSTEM), channel, PortRequest(3)) == (rotation, [3, 40, 131])


def test_with_every_port_taken_rounding_chooses_no_rotation(uma, every_system):
    batch = Air(every_system).sound(uma(every_system, 256))
    static, request = (
        Static(every_system),
        PortRequest(every_system.antennas * every_system.subbands),
    )
    static.fit([batch])
    for selector in (Strongest(every_system), Paired(every_system), static):
        assert not selector(batch.uplink, request).ports.rotation.any()


def test_static_gives_every_user_the_same_vote():
    downlink = torch.cat([on_ports({5: 1e3}), on_ports({9: 1e-6}), on_ports({9: 1e-7})])
    selector = Static(SYSTEM)
    selector.fit([Air(SYSTEM).sound(Pair(downlink[part])) for part in (slice(1), slice(1, 3))])
    assert chosen(selector, on_ports({100: 1}), PortRequest(2)) == (0, [9, 5])
    by_beam = selector.arrays()["mean_power"][0, :, 0].T.flatten()
    assert_close(by_beam[[9, 5]], torch.tensor([2, 1]) * 256 / 3)


def test_wiener_is_paired_without_noise_and_static_without_signal(uma):
    wiener, request = Wiener(SYSTEM), PortRequest(32)
    wiener.fit([Air(SYSTEM).sound(uma(SYSTEM, 200))])
    clean = Air(SYSTEM, Snr(100)).sound(uma(SYSTEM, 8)).uplink
    assert torch.equal(*(each(clean, request).ports.indices for each in (wiener, Paired(SYSTEM))))
    ports = wiener(Air(SYSTEM, Snr(-60)).sound(uma(SYSTEM, 8)).uplink, request).ports
    by_rotation = wiener.mean.permute(2, 0, 3, 1).flatten(1)
    held = by_rotation[ports.rotation].gather(1, ports.indices).sum(1)
    assert held.min() > 0.9 * by_rotation.topk(32).values.sum(1).max()


def test_the_wiener_power_is_the_conditional_mean(gaussian):
    signal, noise = gaussian(2, 200_000)
    observed = power(1.4**0.5 * signal + 0.3**0.5 * noise)
    found = wiener_power(observed[None], torch.tensor(2.0), torch.tensor([0.3]))[0]
    for part in (observed < 0.3, observed > 3):
        assert_close(found[part].mean(), 1.4 * power(signal[part]).mean(), rtol=0.02, atol=0)


@pytest.mark.parametrize("labels", ["uplink", "downlink"])
def test_the_cnn_is_taught_the_strongest_clean_ports(make_link, uma, labels):
    selector = make_link(SYSTEM, "cnn", selector_keys={"labels": labels}).selector
    pair, request = uma(SYSTEM, 4), PortRequest(16)
    batch = Air(SYSTEM).sound(pair)
    selector.criterion = lambda logits, taught: taught
    rotation = selector(batch.uplink, request).ports.rotation
    powers = power(BASIS.transform(unit_power(getattr(pair, labels)), rotation)).flatten(1)
    expected = powers >= powers.topk(16).values[:, -1:]
    assert torch.equal(selector.loss(batch, request), expected.float())
