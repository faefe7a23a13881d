"""The report as it is, with one mean error covariance for the precoder."""

from collections.abc import Iterable

import torch
from torch import Tensor

from csilab.phy.linalg import unit_power
from csilab.phy.records import Channel, ErrorCovariance, Estimate
from csilab.phy.system import System
from csilab.reconstructors.base import Evidence, Reconstructor
from csilab.reconstructors.lmmse import linear_estimate, smooth
from csilab.reconstructors.pose import Pose, Rows, Turn

MOST_LAYERS = 8


class MeanError(Reconstructor):
    """The baseline of `Decoder`'s own error covariance. It has no network.

    It keeps each layer's mean error covariance in training, as the report's strongest beam sees
    it, and moves that to each user's beam.
    """

    on_blocks = any_search = all_layers = gives_error = True
    mean: Tensor

    def __init__(self, system: System) -> None:
        super().__init__()
        self.pose, halves, beams = Pose(system), system.polarizations, system.elements
        shape = (MOST_LAYERS, halves, halves, beams, beams)
        self.register_buffer("mean", torch.zeros(shape, dtype=torch.complex64))

    def fit(self, examples: Iterable[tuple[Evidence, Channel]]) -> None:
        total, count = torch.zeros_like(self.mean), 0
        for evidence, downlink in examples:
            estimate = self(evidence)
            turn, beams = self._posed(estimate, evidence)
            errors = self.pose.errors(turn, beams, downlink).unflatten(0, estimate.shape[:2])
            products = torch.einsum("slapt,slbqt->lpqab", errors, errors.conj())
            total[: len(products)] += products / errors.shape[-1]
            count += len(downlink)
        # Layers that training did not have get the last one's.
        total[len(products) :] = total[len(products) - 1]
        self.mean.copy_(total / count)

    def forward(self, evidence: Evidence) -> Estimate:
        return smooth(linear_estimate(evidence), evidence, self.pose.system)

    def with_error(self, evidence: Evidence) -> tuple[Estimate, ErrorCovariance]:
        samples, rank = (estimate := self(evidence)).shape[:2]
        turn, _ = self._posed(estimate, evidence)
        mean = self.mean[:rank].repeat(samples, 1, 1, 1, 1)
        return estimate, self.pose.covariance(turn, mean, rank)

    def arrays(self) -> dict[str, Tensor]:
        return {"mean_error": self.mean}

    def _posed(self, estimate: Estimate, evidence: Evidence) -> tuple[Turn, Rows]:
        rows = self.pose.rows(unit_power(estimate))
        turn = self.pose.shifted_space(self.pose.center(rows, evidence.layout))
        return turn, self.pose.turned(turn, rows)
