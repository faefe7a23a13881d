"""Each method's best setting and its own α, chosen on samples that are never scored."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch

from csilab.channels.base import Samples, Split
from csilab.channels.urban import UrbanMacro
from csilab.data.batches import Batches
from csilab.data.memory import InMemory
from csilab.data.splits import Splits
from csilab.kernels.parallel import map_batches
from csilab.link import FeedbackLink
from csilab.metrics.accuracy import sgcs
from csilab.metrics.scoring import UNTUNED, UNTUNED_ALPHA, Scorer, Tuning
from csilab.phy.air import Batch
from csilab.phy.conditions import AUTO
from csilab.phy.linalg import subband_layers
from csilab.phy.records import Pair
from csilab.phy.selection import Outcome
from csilab.phy.system import System
from csilab.reconstructors.mean_error import MeanError

SGCS_SAMPLES, RATE_SAMPLES = 250, 1000
SGCS_MARGIN = 0.04
"""A setting whose SGCS is further below the best one's is not tried for its sum rate."""

ALPHAS = (0.0, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.02, 0.04, 0.08, 0.16, 0.3, 0.6, 1.2, 2.5, 5.0, 10.0)
ERROR_SCALES = (0.03, 0.06, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0)


class Method(NamedTuple):
    """One row of the table. `note` says which variant it is, and `name` is its display name.

    `tuning` sets its precoder, where that is left to each link.
    """

    method: str
    link: FeedbackLink
    note: str | None = None
    name: str | None = None
    tuning: Tuning = UNTUNED


class Chooser:
    """Chooses each method's setting and precoder on the validation split.

    A file that is scored whole has no such split, so simulated urban macro channels stand in.
    """

    def __init__(self, validation: Splits | None, test: Batches, rank: int) -> None:
        """`test` gives only the air, the device and whether there is an uplink."""
        self.validation, self.air, self.device, self.rank = validation, test.air, test.device, rank
        self.has_uplink = test.samples.read(np.arange(1)).uplink is not None
        self._held: dict[int, Batches] = {}
        system = self.air.system
        self.has_sum_rate = self.air.has_rates and 1 < system.users <= system.antennas // rank
        self.tunes = self.has_sum_rate and self.air.conditions.regularization == AUTO

    def best(self, candidates: Sequence[Method]) -> Method:
        """The candidate with the best SGCS or, where α is chosen too, the best sum rate."""
        for candidate in candidates:
            candidate.link.to(self.device)
        if len(candidates) > 1:
            scores = self._sgcs([each.link for each in candidates])
            least = max(scores) - SGCS_MARGIN * self.tunes
            candidates = [c for c, score in zip(candidates, scores, strict=True) if score >= least]
        if not (self.tunes or (self.has_sum_rate and candidates[0].link.gives_error)):
            return candidates[0]
        tuned = [(*self._tuned(each.link), each) for each in candidates]
        _, tuning, method = max(tuned, key=lambda each: each[0])
        return method._replace(tuning=tuning)

    def no_worse(self, first: FeedbackLink, second: FeedbackLink) -> bool:
        """Whether the first link's SGCS is at least the second's."""
        ours, theirs = self._sgcs([first, second])
        return ours >= theirs

    def for_perfect(self) -> Tuning:
        return self._tuned(None)[1] if self.tunes else UNTUNED

    def _sgcs(self, links: list[FeedbackLink]) -> list[float]:
        def sums(batch: Batch) -> torch.Tensor:
            layers = subband_layers(batch.downlink, self.rank)
            return torch.stack([sgcs(layers, link(batch).estimate).mean(1) for link in links])

        batches = self.batches(SGCS_SAMPLES).sized_for(*links)
        return torch.cat(list(batches.map(sums)), 1).mean(1).tolist()

    def _tuned(self, link: FeedbackLink | None) -> tuple[float, Tuning]:
        """The best sum rate of a link, or of perfect CSI, and the tuning that gives it."""

        def run(batch: Batch) -> Callable[[Tuning], float]:
            scorer = Scorer(batch, self.rank)
            if not scorer.serves(self.rank):
                return lambda tuning: 0.0
            if link is not None:
                return partial(total_rate, scorer, link(batch))
            perfect = scorer.perfect()
            return lambda tuning: float(scorer.user_rates(perfect, None, tuning).sum())

        runs = list(self.batches(RATE_SAMPLES).sized_for(*filter(None, [link])).map(run))

        @cache
        def rate(tuning: Tuning) -> float:
            return sum(map_batches(lambda each: each(tuning), runs, self.device))

        def peak(best: Tuning) -> Tuning:
            """The rate has one peak, so steps to the best neighbor find it."""
            while (better := max([best, *_neighbors(best)], key=rate)) != best:
                best = better
            return best

        alpha = UNTUNED_ALPHA if self.tunes else None
        scales = (0.5, 0.0) if link and link.gives_error else (None,)
        best = max((peak(Tuning(alpha, scale)) for scale in scales), key=rate)
        return rate(best), best

    def with_mean_error(self, method: Method) -> Method:
        """The same report, with its mean error covariance for the precoder."""
        system = method.link.system
        mean = MeanError(system).to(self.device)
        link = FeedbackLink(
            system, method.link.selector, method.link.codebook, mean, method.link.num_ports
        )
        batches = self.batches(RATE_SAMPLES).sized_for(link)
        mean.fit(batches.map(lambda batch: (link.evidence(batch), batch.downlink)))
        name = method.name and f"{method.name} with its mean error"
        return self.best(
            [Method(method.method.replace("+none", "+mean_error"), link, method.note, name)]
        )

    def batches(self, count: int) -> Batches:
        """The first samples that it chooses on."""
        if count not in self._held:
            samples, seed = self._samples(count), self.validation.seed if self.validation else 0
            self._held[count] = Batches(samples, self.air, seed, Split.VALIDATION, self.device)
            # The choice is for the test's SNR, and not for the range that training draws from.
            self._held[count].training = False
        return self._held[count]

    def _samples(self, count: int) -> Samples:
        if self.validation:
            return self.validation.samples(Split.VALIDATION, count)
        keys = ("site_distance_m", "downlink_hz", "uplink_hz")
        system = replace(self.air.grid, **{key: getattr(System, key) for key in keys})
        reciprocity = self.air.conditions.reciprocity or "shared_powers"
        pair = UrbanMacro(system, reciprocity).sample(count, 0, Split.VALIDATION)
        return InMemory(pair if self.has_uplink else Pair(pair.downlink), self.air)


def _neighbors(tuning: Tuning) -> Iterator[Tuning]:
    for name, values in zip(Tuning._fields, (ALPHAS, ERROR_SCALES), strict=True):
        if (value := getattr(tuning, name)) in values:
            place = values.index(value)
            yield from (tuning._replace(**{name: v}) for v in values[max(place - 1, 0) : place + 2])


def total_rate(scorer: Scorer, outcome: Outcome, tuning: Tuning = UNTUNED) -> float:
    """The sum of all users' rates in a batch, net of pilots."""
    net = scorer.data_shares(outcome.selection.ports, outcome.pilots)[1]
    return float((net * scorer.user_rates(outcome.estimate, outcome.error, tuning)).sum())
