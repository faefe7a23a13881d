import pytest
import torch
from torch.testing import assert_close

from csilab.errors import InputError
from csilab.metrics.accuracy import nmse
from csilab.phy.air import Air
from csilab.phy.linalg import power
from csilab.phy.records import Feedback, Pair
from csilab.phy.selection import Prior, Selection
from csilab.phy.system import System
from csilab.reconstructors.base import Evidence, Reconstructor
from csilab.reconstructors.lmmse import Lmmse

SYSTEM = System()
SMALL = {"channels": [4], "strides": [[1, 1]]}


@pytest.fixture
def residual(make_link):
    def make(w, codebook="type2", count=32):
        keys = {"reconstructor_keys": SMALL, "shortcut_keys": {"w": w}}
        return make_link(SYSTEM, "strongest", codebook, "residual", count, **keys)

    return make


def test_the_output_is_the_input_plus_w_times_the_network(residual, uma):
    batch = Air(SYSTEM).sound(uma(SYSTEM, 4))
    plain = Reconstructor()(residual(1).evidence(batch))
    network = residual(None)(batch).estimate
    for w in (0.05, 0.5):
        assert_close(residual(w)(batch).estimate, plain + w * network)


def test_the_target_has_the_reports_scale_and_phase(residual, uma):
    """With exact coefficients, all that is left to learn is the power outside the ports."""
    link, pair = residual(1e-9, "ideal"), uma(SYSTEM, 8)
    evidence = link.evidence(Air(SYSTEM).sound(Pair(pair.downlink, pair.downlink)))
    ports = evidence.selection.ports
    on_ports = power(ports.measure(pair.downlink).sum(-1))[:, 0]
    outside = (power(pair.downlink).sum((1, 2, 3)) - on_ports.sum(1)) / on_ports.amax(1)
    for scale in (1, 2.0**-20 * (3 - 4j)):
        loss, _ = link.reconstructor.loss(evidence, scale * pair.downlink)
        assert_close(loss, outside.mean() / 256, rtol=1e-3, atol=0)


def test_the_automatic_weight_follows_the_residual(residual):
    few, many, all_ports = (
        float(residual("auto", "ideal", count).reconstructor.refine.weight)
        for count in (16, 64, 256)
    )
    assert few > many > 0.005 > 1e-5 > all_ports


def test_a_learned_reconstructor_refuses_more_layers(make_link):
    with pytest.raises(InputError, match=r"codebook\.rank=2"):
        make_link(System(ue_antennas=2), "paired", "rel17", "residual", codebook_keys={"rank": 2})


def test_lmmse_is_the_conditional_mean(gaussian):
    root, ports = gaussian(12, 12) * 0.6 ** torch.arange(12), gaussian(12, 5)
    covariance, channel = root @ root.mH, gaussian(1, 12) @ root.T
    gram, cross = ports.mH @ covariance @ ports, covariance @ ports
    reported, noise = channel @ ports.conj(), torch.tensor([2.0])

    def estimate(reported, variance, noise):
        prior = Prior(gram[None], lambda x: (x @ cross.T)[..., None], None, noise)
        feedback = Feedback(reported[:, None, :, None], variance)
        return Lmmse()(Evidence(feedback, Selection(None, prior), None))

    def expected(errors):
        return cross @ torch.linalg.solve(gram + torch.diag(errors), reported[0])

    assert nmse(expected(noise.expand(5))[None], estimate(reported, None, noise)) < 1e-6
    # A report at the prior's own power, and then the same report at another scale.
    reported = reported * (gram.trace().real / power(reported).sum()).sqrt()
    errors = torch.tensor([0.5, 1.0, 2.0, 4.0, 8.0])
    for scale in (1, 1e-3):
        found = estimate(scale * reported, scale**2 * errors[None, None], None)
        assert nmse(expected(errors)[None], found) < 1e-6
