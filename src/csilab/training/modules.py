"""One thin LightningModule for each part of the link, and one for training on the sum rate."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from csilab.errors import check_number
from csilab.link import FeedbackLink
from csilab.metrics.accuracy import port_power
from csilab.metrics.rates import user_rates
from csilab.metrics.scoring import Scorer
from csilab.phy.air import Batch
from csilab.phy.linalg import subband_layers, unit_power
from csilab.phy.records import Channel, Estimate, FitLog
from csilab.reconstructors.base import Evidence
from csilab.training.schedule import Hardware, Schedule
from csilab.training.stage import Stage


class Mapped:
    """`map` that can be iterated again."""

    def __init__(self, function: Callable[[Batch], Any], batches: Iterable[Batch]) -> None:
        self.function, self.batches = function, batches

    def __iter__(self) -> Iterator[Any]:
        return map(self.function, self.batches)


class PartStage(Stage):
    """A stage that also gives its part's `fit` the records that it asks for."""

    @property
    def learner(self) -> Any:
        """The part, whose `fit` and `loss` differ from one family to the next."""
        return self.part

    def fit(self, train: Iterable[Batch], validation: Iterable[Batch]) -> FitLog | None:
        raise NotImplementedError


class SelectorStage(PartStage):
    name = role = "selector"

    def fit(self, train: Iterable[Batch], validation: Iterable[Batch]) -> FitLog | None:
        return self.learner.fit(train)

    def loss(self, batch: Batch) -> Tensor:
        return self.learner.loss(batch, self.link.request(batch))

    def scores(self, batch: Batch) -> dict[str, Tensor]:
        loss = {"loss": self.loss(batch).expand(len(batch.downlink))}
        if self.link.selector.any_count:
            return loss
        share = port_power(batch.downlink, self.link.select(batch).ports)
        return loss if share is None else {"port_power": share} | loss


class CodebookStage(PartStage):
    name = role = "codebook"

    def fit(self, train: Iterable[Batch], validation: Iterable[Batch]) -> FitLog | None:
        measure = self.link.measure
        return self.learner.fit(Mapped(measure, train), Mapped(measure, validation))

    def loss(self, batch: Batch) -> Tensor:
        return self.learner.loss(self.link.measure(batch))

    def scores(self, batch: Batch) -> dict[str, Tensor]:
        return {"loss": self.loss(batch).expand(len(batch.downlink))}


class ReconstructorStage(PartStage):
    name = role = "reconstructor"

    def fit(self, train: Iterable[Batch], validation: Iterable[Batch]) -> FitLog | None:
        return self.learner.fit(Mapped(self._example, train))

    def loss(self, batch: Batch) -> Tensor:
        return self._loss_and_estimate(batch)[0]

    def scores(self, batch: Batch) -> dict[str, Tensor]:
        evidence, downlink = self._example(batch)
        loss, estimate = self.learner.loss(evidence, downlink)
        scores = Scorer(batch).of_estimate(estimate, evidence.selection.ports)
        kept = {name: scores[name] for name in ("sum_rate", "sgcs") if name in scores}
        return kept | {"loss": loss.expand(len(downlink))}

    def _example(self, batch: Batch) -> tuple[Evidence, Channel]:
        with torch.no_grad():
            return self.link.evidence(batch), batch.downlink

    def _loss_and_estimate(self, batch: Batch) -> tuple[Tensor, Estimate]:
        return self.learner.loss(*self._example(batch))


class SumRateStage(ReconstructorStage):
    """The second stage of arXiv 2305.08081: `mse_weight` × MSE less the sum rate."""

    name = "sum_rate"
    capturable = False

    def __init__(
        self,
        link: FeedbackLink,
        schedule: Schedule,
        hardware: Hardware,
        seed: int,
        mse_weight: float = 100.0,
    ) -> None:
        super().__init__(link, schedule, hardware, seed)
        check_number("training.mse_weight", mse_weight, low=0)
        self.mse_weight = mse_weight

    def loss(self, batch: Batch) -> Tensor:
        mse, estimate = self._loss_and_estimate(batch)
        air, layer = batch.air, subband_layers(unit_power(batch.downlink), 1)
        snr = air.downlink_snr(batch.downlink)
        assert snr is not None
        rates = user_rates(layer, estimate, snr, batch.drops, air.conditions.regularization)
        return self.mse_weight * mse - rates.sum(1).mean()
