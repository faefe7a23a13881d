"""Subbands and resource blocks, and ports and precoders on the blocks."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from csilab.channels.urban import UrbanMacro
from csilab.metrics.scoring import Scorer, Tuning
from csilab.phy.air import Air, Conditions
from csilab.phy.blocks import interpolated, pooled, windowed
from csilab.phy.dft import from_middle
from csilab.phy.linalg import phasor, similarity, unit_power
from csilab.phy.ports import Ports
from csilab.phy.precoding import zero_forcing
from csilab.phy.system import System

SYSTEM = System()


@given(st.integers(8, 20), st.integers(2, 8), st.integers(-1, 6))
def test_a_tap_in_the_window_is_exact_on_both_grids(subbands, size, tap):
    coarse, fine = (
        phasor(-2 * math.pi * tap * from_middle(n) / n).to(torch.complex64)
        for n in (subbands, size * subbands)
    )
    assert_close(interpolated(coarse, size * subbands), fine, atol=1e-4, rtol=0)
    assert_close(windowed(fine, subbands), coarse, atol=1e-4, rtol=0)


def test_a_tap_outside_the_window_does_not_alias_into_it():
    late = phasor(-2 * math.pi * 9 * from_middle(32) / 32).to(torch.complex64)
    assert windowed(late, 8).abs().max() < 1e-5


def test_blocks_sample_the_same_users_as_subbands():
    system = System(resource_blocks_per_subband=3)
    coarse, fine = (UrbanMacro(each).sample(20) for each in (system, system.regridded(1)))
    for subbands, blocks in zip(coarse, fine, strict=True):
        assert_close(unit_power(blocks[..., 1::3]), unit_power(subbands), atol=2e-3, rtol=0)


@pytest.mark.parametrize(("rows", "groups"), [(1, 16), (1, 8), (2, 16), (3, 4)])
def test_pooling_gives_each_groups_eigenvectors(gaussian, rows, groups):
    blocks = gaussian(5, rows, 6, 32)
    stacked = blocks.unflatten(3, (groups, -1)).permute(0, 3, 1, 4, 2).flatten(2, 3)
    expected = np.linalg.svd(stacked.numpy())[2][:, :, :rows].transpose(0, 2, 3, 1)
    assert similarity(pooled(blocks, groups, rows), torch.from_numpy(expected)).min() > 0.999


@pytest.mark.parametrize("selector", ["paired", "static", "periodogram", "static_eigen"])
def test_each_kind_of_port_meets_the_blocks_as_its_weights_do(make_link, uma, hard, selector):
    batch = hard(SYSTEM).sound(uma(SYSTEM.regridded(1), 6))
    ports, channel = make_link(SYSTEM, selector).select(batch).ports, unit_power(batch.downlink)
    found = ports.measure_blocks(channel, 8)
    assert_close(found, Ports.measure_blocks(ports, channel, 8), atol=2e-4, rtol=1e-3)
    # A port's coefficient is the same in both views.
    assert_close(
        found.sum(-1) / 4, ports.measure(windowed(channel, 8)).sum(-1), atol=1e-3, rtol=1e-3
    )


def test_rates_on_blocks_agree_with_a_loop(make_link, uma, hard):
    batch = hard(SYSTEM).sound(uma(SYSTEM.regridded(1), 10))
    outcome = make_link(SYSTEM, "paired", conditions="hard")(batch)
    estimate, downlink = outcome.estimate[:, 0].numpy(), batch.downlink[:, 0].numpy()
    assert np.array_equal(estimate[..., 0::2], estimate[..., 1::2])
    expected = np.zeros(2)
    for drop, users in enumerate(batch.drops.numpy()):
        for block in range(32):
            known = estimate[users, :, block].astype(complex)
            known /= np.linalg.norm(known, axis=1, keepdims=True)
            w = known.conj().T @ np.linalg.inv(known @ known.conj().T + 0.05 * np.eye(5))
            gains = abs(downlink[users, :, block] @ (w / np.linalg.norm(w, axis=0))) ** 2
            gains *= SYSTEM.downlink_budget / 5
            sinr = gains.diagonal() / (1 + gains.sum(1) - gains.diagonal())
            expected[drop] += np.log2(1 + sinr).sum() / 32 * (1 - 160 / 840)
    np.testing.assert_allclose(
        Scorer(batch)(outcome, Tuning(0.05))["sum_rate"], expected, rtol=1e-4
    )


def test_perfect_csi_is_exact_only_with_a_precoder_for_each_block(uma):
    pair, found = uma(SYSTEM.regridded(1), 50), []
    for size in (1, 2, 4):
        air = Air(SYSTEM, None, Conditions(resource_blocks=True, precoder_blocks=size))
        scorer = Scorer(air.sound(pair))
        found.append(float(similarity(scorer.layers, scorer.perfect()).mean()))
    assert found[0] == pytest.approx(1, abs=1e-5) and found[0] > found[1] + 0.01 > found[2] + 0.04


@given(st.integers(2, 6), st.floats(1e-3, 1.0))
def test_the_precoder_that_allows_for_errors_solves_its_equation(users, alpha):
    generator = torch.Generator().manual_seed(users)
    h, roots = (
        torch.randn(users, 8, *shape, dtype=torch.complex128, generator=generator)
        for shape in ((), (3,))
    )
    h, errors = h / h.norm(dim=1, keepdim=True), 0.01 * roots @ roots.mH
    weights = 1 / errors.diagonal(0, 1, 2).real.sum(1)
    terms = h.conj()[:, :, None] * h[:, None] + errors
    leakage = (terms * (weights / weights.mean())[:, None, None]).sum(0)
    expected = torch.linalg.solve(leakage + alpha * torch.eye(8), h.mH)
    assert_close(zero_forcing(h, alpha, errors=errors), expected / expected.norm(dim=0))
