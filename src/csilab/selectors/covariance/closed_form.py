"""Covariance estimators with no network: the baselines of the learned one."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from csilab.errors import check_number
from csilab.phy.air import Batch
from csilab.phy.dft import axis_grid
from csilab.phy.linalg import unit_power
from csilab.phy.records import Uplink
from csilab.phy.system import System
from csilab.selectors.covariance.frame import RealFrame, lag_features
from csilab.selectors.covariance.model import Covariance, stokes
from csilab.selectors.covariance.selector import CovarianceEstimator
from csilab.selectors.ranking import normalized, wiener_power

FLOOR = 1e-3
GRID_OVERSAMPLING = 4


class StaticCovariance(CovarianceEstimator):
    """The training downlinks' mean covariance: the same eigen-ports for every user."""

    observes = "nothing"
    matrix: Tensor
    state: Tensor

    def __init__(self, system: System) -> None:
        super().__init__(system, RealFrame(system))
        self.register_buffer("matrix", torch.eye(self.frame.size))
        self.register_buffer("state", torch.zeros(3))

    def fit(self, batches: Iterable[Batch]) -> None:
        matrix, state, count = torch.zeros_like(self.matrix), torch.zeros_like(self.state), 0
        for batch in batches:
            rows = self.frame(unit_power(batch.downlink), self.state.new_zeros(1, 2))
            matrix += (rows.flatten(0, 1).T @ rows.flatten(0, 1).conj()).real / rows.shape[1]
            state += stokes(batch.downlink, self.system.polarizations).sum(0)
            count += len(rows)
        self.matrix.copy_(matrix / count).diagonal().add_(FLOOR)
        self.state.copy_(state / count)

    def arrays(self) -> dict[str, Tensor]:
        return {"matrix": self.matrix, "stokes": self.state}

    def forward(self, uplink: Uplink) -> Covariance:
        return Covariance(
            self.frame, self.matrix[None], self.state.new_zeros(1, 2), self.state[None]
        )


class PeriodogramCovariance(CovarianceEstimator):
    """The covariance of the uplink's periodogram, shrunk toward its training mean as in `Wiener`.

    A periodogram is the spectrum blurred by the aperture, so it is raised to the power
    `sharpness`. The polarization is half the uplink's own, which one sample overstates.
    """

    mean: Tensor
    space_features: Tensor
    delay_features: Tensor

    def __init__(self, system: System, sharpness: float = 1.5) -> None:
        super().__init__(system, RealFrame(system, GRID_OVERSAMPLING))
        check_number("selector.sharpness", sharpness, 0.1, 4)
        self.sharpness = sharpness
        scale = system.downlink_hz / system.uplink_hz
        across, up, delay = (
            lag_features(factor * axis_grid(size, GRID_OVERSAMPLING)[None], size)[0]
            for size, factor in (
                (system.horizontal, scale),
                (system.vertical, scale),
                (system.subbands, 1.0),
            )
        )
        self.register_buffer("space_features", torch.kron(across, up), persistent=False)
        self.register_buffer("delay_features", delay, persistent=False)
        self.register_buffer("mean", torch.ones(delay.shape[1], math.prod(self.frame.fine_shape)))

    def fit(self, batches: Iterable[Batch]) -> None:
        total, count = torch.zeros_like(self.mean), 0
        for batch in batches:
            total += self.frame.periodogram(unit_power(batch.downlink)).sum(0)
            count += len(batch.downlink)
        self.mean.copy_(total / count)

    def arrays(self) -> dict[str, Tensor]:
        return {"mean_power": self.mean}

    def forward(self, uplink: Uplink) -> Covariance:
        channel, noise_share = normalized(uplink)
        spectrum = wiener_power(self.frame.periodogram(channel), self.mean, noise_share) + FLOOR
        lags = (spectrum**self.sharpness @ self.space_features.T).mT @ self.delay_features.T
        matrix = self.frame.matrix(lags / lags[:, :1, :1], FLOOR)
        state = stokes(channel, self.system.polarizations) / 2
        return Covariance(self.frame, matrix, matrix.new_zeros(len(matrix), 2), state)
