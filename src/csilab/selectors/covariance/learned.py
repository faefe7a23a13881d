"""A network that estimates the downlink's covariance from one noisy uplink."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from csilab.errors import check_integer, check_number
from csilab.networks.ring import RingNetwork
from csilab.phy.air import Batch
from csilab.phy.dft import axis_grid
from csilab.phy.linalg import unit_power
from csilab.phy.noise import Stream
from csilab.phy.part import Network
from csilab.phy.records import Channel, PortRequest, Uplink
from csilab.phy.system import System
from csilab.selectors.covariance.base import CovarianceSelector
from csilab.selectors.covariance.frame import Center, Lags, lag_features
from csilab.selectors.covariance.likelihood import gaussian_loss, polarization_loss
from csilab.selectors.covariance.model import Covariance, stokes
from csilab.selectors.ranking import normalized

BUMP_VALUES = 7
"""A power, and a shift and a width along each of the three axes."""

CONTEXT_INPUTS = 8
CONTEXT_OUTPUTS = 4


class LearnedCovariance(CovarianceSelector):
    """Predicts the downlink's angle-delay spectrum as a sum of bumps.

    The network reads the log periodogram, centered on the strongest beam. It moves, widens and
    weighs one bump for each cell of the twice oversampled (delay, horizontal) grid, so a path
    between grid points costs nothing. It is trained on the downlink's exact Gaussian likelihood,
    with white noise of power `floor` added, so that it spends nothing on what lies below that.
    """

    capturable = True
    delay_cells: Tensor
    horizontal_cells: Tensor

    def __init__(
        self,
        system: System,
        oversampling: int = 4,
        beamforming: str = "eigen",
        loading: str = "spread",
        ue: str = "coherent",
        width: int = 128,
        depth: int = 3,
        floor: float = 0.01,
    ) -> None:
        super().__init__(system, oversampling, beamforming, loading, ue)
        check_integer("selector.width", width)
        check_integer("selector.depth", depth)
        check_number("selector.floor", floor, 1e-3, 1)
        self.floor = floor
        delays, across = axis_grid(system.subbands, 2), axis_grid(system.horizontal, 2)
        cells = torch.cartesian_prod(delays, across).T.contiguous()
        self.register_buffer("delay_cells", cells[0], persistent=False)
        self.register_buffer("horizontal_cells", cells[1], persistent=False)
        self.shape = (len(delays), len(self.frame.fine_space) + CONTEXT_INPUTS)
        outputs = len(across) * BUMP_VALUES + CONTEXT_OUTPUTS
        self.network = RingNetwork(*self.shape, outputs, width, depth)

    def covariance(self, uplink: Uplink, floor: float = 1e-3) -> Covariance:
        channel, noise_share = normalized(uplink)
        center = self._center(channel)
        outputs = self.network(self._features(channel, noise_share, center))
        context = outputs[..., :CONTEXT_OUTPUTS].mean(1)
        lags = self._lags(outputs[..., CONTEXT_OUTPUTS:]) * (0.3 * context[:, :1, None]).exp()
        state = 0.98 * context[:, 1:] * (1 + context[:, 1:].square().sum(1, keepdim=True)).rsqrt()
        # The elements are fixed in meters, so a direction's frequency scales with the carrier.
        center = center * (self.system.downlink_hz / self.system.uplink_hz)
        return Covariance(self.frame, self.frame.matrix(lags, floor), center, state)

    def loss(self, batch: Batch, request: PortRequest) -> Tensor:
        assert batch.uplink is not None
        covariance, downlink = self.covariance(batch.uplink, self.floor), unit_power(batch.downlink)
        target = self.frame(downlink, covariance.center)
        target = target + math.sqrt(self.floor) * batch.noise.normal(Stream.TARGET, target)
        between = polarization_loss(covariance.stokes, stokes(downlink, self.system.polarizations))
        return (gaussian_loss(covariance.matrix, target) + 0.1 * between).mean()

    def networks(self) -> dict[str, Network]:
        return {"selector": Network(self.network, torch.randn(2, *self.shape))}

    def _center(self, channel: Channel) -> Center:
        """The strongest beam. Squared powers favor a few strong delays over noise on all."""
        origin = channel.real.new_zeros(1, 2)
        powers = self.frame.periodogram(channel, origin).mean(1)
        return self.frame.peak(powers.square().sum(1))

    def _features(
        self, channel: Channel, noise_share: Tensor, center: Center
    ) -> Float[Tensor, "sample delay feature"]:
        spectrum = (self.frame.periodogram(channel, center).mean(1) + 0.02).log() / 2
        noise = noise_share.clamp(1e-3, 1).log()[:, None] / 2 + 1
        state = stokes(channel, self.system.polarizations)
        context = torch.cat([noise, 2 * state, 2 * center, (2 * math.pi * center).cos()], 1)
        return torch.cat([spectrum, context[:, None].expand(-1, spectrum.shape[1], -1)], 2)

    def _lags(self, outputs: Float[Tensor, "sample delay output"]) -> Lags:
        values = outputs.reshape(len(outputs), -1, BUMP_VALUES).mT.contiguous()
        weights, shifts, widths = (3 * values[:, 0]).softmax(1), values[:, 1:4], values[:, 4:]
        system = self.system
        across, up, delay = (
            lag_features(
                cells + shift / (2 * size), size, (width.clamp(max=8) + start).exp() / size
            )
            for cells, size, start, shift, width in zip(
                (self.horizontal_cells, torch.zeros_like(self.delay_cells), self.delay_cells),
                (system.horizontal, system.vertical, system.subbands),
                (-1.5, -2.5, -1.5),
                shifts.unbind(1),
                widths.unbind(1),
                strict=True,
            )
        )
        return (across[:, :, None] * up[:, None]).flatten(1, 2) @ (delay * weights[:, None]).mT
