"""The searches that a real UE may have: `timed` behind ports, and `plain` for Rel-16."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from csilab.codebooks.nr.rel16 import Rel16
from csilab.codebooks.search import common_delay, port_coefficients
from csilab.errors import InputError
from csilab.link import FeedbackLink
from csilab.metrics.scoring import Scorer
from csilab.phy.air import Air, Conditions
from csilab.phy.linalg import phasor, power, similarity
from csilab.phy.records import Pair
from csilab.phy.system import System
from csilab.selectors.classical import PlainAntennas

PAPER = System()


def sgcs(link, batch):
    return float(Scorer(batch, link.codebook.rank)(link(batch))["sgcs"].mean())


@given(st.integers(2, 33), st.integers(1, 3))
def test_the_common_delay_beats_any_on_a_fine_grid(points, ue_antennas):
    generator = torch.Generator().manual_seed(points)
    channel = torch.randn(4, ue_antennas, 6, points, dtype=torch.complex64, generator=generator)

    def energy(delays):
        ramps = phasor(2 * math.pi * torch.arange(points)[:, None] * delays[:, None])
        return power(channel.flatten(1, 2) @ ramps).sum(1)

    best = energy(torch.linspace(0, 1, 4000)[None]).amax(1)
    assert (energy(common_delay(1e-7 * channel)[:, None])[:, 0] > 0.998 * best).all()


@given(st.floats(-0.5, 0.5))
def test_a_timed_ue_finds_flat_ports_behind_any_delay(delay):
    flat = torch.randn(3, 1, 8, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))
    channel = flat[..., None] * phasor(-2 * math.pi * delay * torch.arange(8))
    found = port_coefficients(channel, "timed")
    assert similarity(found, flat, -1).min() > 0.9999
    assert (found.abs() / flat.abs()).min() > 7.98


@pytest.mark.parametrize(
    ("codebook", "keys"), [("type2", {}), ("rel17", {}), ("rel17", {"param_combination": 6})]
)
def test_a_timed_ue_loses_nothing_to_its_clock(make_link, uma, codebook, keys):
    exact, late = (Air(PAPER, None, Conditions(ns)).sound(uma(PAPER, 100)) for ns in (0, 130))
    timed = make_link(PAPER, "paired", codebook, codebook_keys=keys | {"search": "timed"})
    coherent = make_link(PAPER, "paired", codebook, codebook_keys=keys)
    assert sgcs(timed, late) == pytest.approx(sgcs(timed, exact), abs=0.003)
    assert sgcs(timed, late) > sgcs(coherent, late) + 0.02
    assert sgcs(coherent.searching("timed"), late) == sgcs(timed, late)
    assert coherent.codebook.search == "coherent"


def test_ports_for_hard_conditions_survive_a_ue_that_searches(make_link, uma, hard):
    batch = hard(PAPER).sound(uma(PAPER.regridded(1), 60))
    ours, loaded = (
        make_link(PAPER, "periodogram", "rel17", "lmmse", conditions="hard", selector_keys=keys)
        for keys in ({}, {"ue": "coherent"})
    )
    for search in ours.codebook.searches:
        assert sgcs(ours.searching(search), batch) > sgcs(loaded.searching(search), batch) + 0.03


@pytest.mark.parametrize("rank", [1, 2, 4])
@pytest.mark.parametrize("subbands", [8, 13])
def test_plain_reports_are_legal_and_worse_than_joint_ones(uma, hard, rank, subbands):
    system = System(ue_antennas=4, subbands=subbands)
    batch = hard(system).sound(uma(system.regridded(1), 16))
    joint = FeedbackLink(system, PlainAntennas(), Rel16(system, rank=rank, on_blocks=True))
    plain = joint.searching("plain")
    report, codebook = plain(batch).report, plain.codebook
    again = codebook.unpack(codebook.pack(report))
    assert torch.equal(codebook.precoder(again), codebook.precoder(report))
    assert 0.75 * sgcs(joint, batch) < sgcs(plain, batch) < sgcs(joint, batch)


@pytest.mark.reference
@pytest.mark.parametrize(
    ("combination", "expected"), [(4, 0.764), (5, 0.789), (6, 0.853), (8, 0.812)]
)
def test_the_plain_search_is_as_good_as_an_independent_one(shared, combination, expected):
    with np.load(shared / "reference/uma_pairs.npz") as file:
        batch = Air(PAPER).sound(Pair(torch.from_numpy(file["downlink"])))
    codebook = Rel16(PAPER, param_combination=combination, search="plain")
    found = sgcs(FeedbackLink(PAPER, PlainAntennas(), codebook), batch)
    assert found == pytest.approx(expected, abs=0.015)


def test_on_blocks_r_2_halves_the_subbands():
    sizes = [
        (each.pmi_subbands, each.max_bits)
        for each in (Rel16(PAPER, r=r, on_blocks=True) for r in (None, 2, 1))
    ]
    assert sizes == [(16, 173), (16, 173), (8, 170)]
    assert Rel16(PAPER, param_combination=8, on_blocks=True).r == 1
    # These subbands are too narrow for CQI, so they are the PMI's already.
    narrow = System(subbands=16, resource_blocks_per_subband=2)
    assert Rel16(narrow, on_blocks=True).pmi_subbands == 16
    with pytest.raises(InputError, match="barred"):
        Rel16(PAPER, param_combination=8, r=2, on_blocks=True)
