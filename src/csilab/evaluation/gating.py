"""Teaches the gate of an `EitherLink`, on samples that are never scored."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor

from csilab.either import EitherLink
from csilab.errors import InputError
from csilab.evaluation.choice import Chooser, total_rate
from csilab.metrics.scoring import Scorer
from csilab.phy.air import Batch
from csilab.phy.selection import Outcome

SAMPLES = 2560
PRICE_FACTORS = (0.7, 1.0, 1.4, 2.0)
"""A port costs its share of the drop's sum rate, times the best of these."""

SHARED_PARTS = (0.0, 0.4, 1.0, 100.0)
"""The part of the shared ports' cost that each of their users is charged. The last bars them."""


class Trial(NamedTuple):
    """One batch on every link, with one of the UE's searches."""

    batch: Batch
    scorer: Scorer
    outcomes: list[Outcome]


@torch.no_grad()
def fit_gate(link: EitherLink, chooser: Chooser) -> None:
    """Fit the gate's prediction of each link's rate, and then choose its prices for ports.

    The base station does not know a UE's search, so each search counts alike.
    """
    if not chooser.has_sum_rate:
        raise InputError("alternatives are chosen by the sum rate, and this job has none")
    variants = [link.searching(each) for each in link.codebook.searches] or [link]

    def tried(batch: Batch) -> list[Trial]:
        scorer = Scorer(batch, chooser.rank)
        return [Trial(batch, scorer, each.outcomes(batch)) for each in variants if len(batch.drops)]

    batches = chooser.batches(SAMPLES).sized_for(*link.links)
    trials = list(itertools.chain.from_iterable(batches.map(tried)))
    if not trials:
        raise InputError("data.val_samples holds no drop on which to choose among alternatives")
    terms, rates = map(torch.cat, zip(*(_examples(link, each) for each in trials), strict=True))
    link.gate.fit(terms, rates)

    ports = [outcome.selection.ports for outcome in trials[0].outcomes]
    price = chooser.air.port_cost * link.system.users * float(rates.mean())
    parts = SHARED_PARTS if any(each.shared for each in ports) else (1.0,)

    def sum_rate(prices: list[float]) -> float:
        link.gate.prices.copy_(torch.tensor(prices))
        return sum(
            total_rate(scorer, link.merged(outcomes, link.gate(batch)))
            for batch, scorer, outcomes in trials
        )

    offers = [
        [factor * price * each.count * (part if each.shared else 1) for each in ports]
        for factor, part in itertools.product(PRICE_FACTORS, parts)
    ]
    link.gate.prices.copy_(torch.tensor(max(offers, key=sum_rate)))


def _examples(link: EitherLink, trial: Trial) -> tuple[Tensor, Tensor]:
    """The gate's terms, and each user's rate if its whole drop has one link."""
    batch, scorer, outcomes = trial
    uplink = batch.air.on_subbands(batch.uplink)
    assert uplink is not None
    rates = torch.stack([scorer.user_rates(each.estimate).flatten() for each in outcomes], 1)
    return link.gate.terms(uplink)[batch.drops.flatten()], rates
