"""What every reconstructor owes the link."""

import torch

from csilab.experiment.build import target
from csilab.metrics.accuracy import nmse
from csilab.phy.air import Air
from csilab.phy.noise import FixedNoise
from csilab.phy.records import Pair


def test_a_reconstructor_keeps_the_contract(
    make_link, uma, option, every_reconstructor, every_system
):
    system, air, pair = every_system, Air(every_system), uma(every_system, 6)
    needs_prior = target("reconstructor", option("reconstructor", every_reconstructor)).needs_prior
    selector = "periodogram" if needs_prior else "strongest"
    for codebook in ("type2", "rel17", "ideal"):
        link, batch = make_link(system, selector, codebook, every_reconstructor), air.sound(pair)
        estimate = link(batch).estimate
        assert estimate.shape == (6, 1, system.antennas, system.subbands)
        assert estimate.dtype == torch.complex64 and estimate.flatten(1).any(1).all()
        alone = link(air.sound(Pair(*(each[4:5] for each in pair)), FixedNoise(start=4))).estimate
        assert nmse(estimate[4:5], alone) < 1e-4
        silent = air.sound(Pair(*(torch.zeros_like(each) for each in pair)))
        assert link(silent).estimate.isfinite().all()

    reconstructor = link.reconstructor
    if hasattr(reconstructor, "loss"):
        evidence = link.evidence(batch)
        loss, trained = reconstructor.requires_grad_(True).loss(evidence, pair.downlink)
        assert nmse(estimate, link.in_use(trained, batch)).max() < 1e-8
        loss.backward()
        for name, weight in reconstructor.named_parameters():
            assert weight.grad.isfinite().all() and weight.grad.any(), name
        assert reconstructor.loss(link.evidence(silent), silent.downlink)[0].isfinite()
