"""What every selector owes the link."""

import pytest
import torch
from torch.testing import assert_close

from csilab.metrics.accuracy import nmse, port_power
from csilab.phy.air import Air
from csilab.phy.noise import FixedNoise
from csilab.phy.records import Pair, PortRequest
from csilab.phy.system import System


def test_a_selector_keeps_the_contract(make_link, uma, gaussian, every_selector, every_system):
    system, air, pair = every_system, Air(every_system), uma(every_system, 6)
    link, batch = make_link(system, every_selector, "ideal", count=12), air.sound(pair)
    selector, (selection, _, estimate, *_) = link.selector, link(batch)
    ports, count = selection.ports, 12 if selector.beamformed else system.antennas
    assert ports.count == count
    assert set(ports.groups.unique().tolist()) <= {0, 1}
    assert ports.measure(pair.downlink).shape == (6, system.ue_antennas, count, system.subbands)
    assert (selection.prior is not None) == selector.has_prior
    assert ports.shared == (selector.observes == "nothing")
    assert (selector.observes in ("clean_uplink", "downlink")) == ("oracle" in every_selector)
    assert estimate.shape == (6, 1, system.antennas, system.subbands)

    if selector.beamformed:
        share = port_power(pair.downlink, ports)
        assert ((share > 0) & (share < 1)).all()
        channel = ports.expand(gaussian(6, 1, count, 1))
        again = ports.expand(ports.measure(channel).sum(-1, keepdim=True))
        assert nmse(channel, again).max() < 1e-5

    alone = link(air.sound(Pair(*(each[4:5] for each in pair)), FixedNoise(start=4))).estimate
    assert nmse(estimate[4:5], alone) < 1e-4

    silent = link(air.sound(Pair(*(torch.zeros_like(each) for each in pair))))
    assert silent.estimate.isfinite().all()

    link.codebook.equal_halves = True
    groups = link.select(batch).ports.groups
    assert (groups == torch.arange(count) // (count // 2)).all()

    if not selector.learns:
        assert not list(selector.parameters())
        return
    fresh = make_link(system, every_selector, "ideal", count=12)
    for tensor in fresh.selector.state_dict().values():
        tensor.zero_()
    fresh.selector.load_state_dict(selector.state_dict())
    assert_close(fresh(batch).estimate, estimate, rtol=0, atol=0)

    if hasattr(selector, "loss"):
        selector.train().requires_grad_(True).loss(batch, PortRequest(12)).backward()
        for name, weight in selector.named_parameters():
            assert weight.grad.isfinite().all() and weight.grad.any(), name


@pytest.mark.parametrize("count", [1, 7, 256])
def test_a_selector_gives_any_count(make_link, uma, every_selector, count):
    system = System()
    link = make_link(system, every_selector, "ideal", count=count)
    selection, _, estimate, *_ = link(Air(system).sound(uma(system, 2)))
    assert selection.ports.count == (count if link.selector.beamformed else 32)
    assert estimate.isfinite().all() and estimate.any()
