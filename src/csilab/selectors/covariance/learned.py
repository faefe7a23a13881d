"""A network that estimates the downlink's covariance from one noisy uplink."""

import math

import torch
from jaxtyping import Float
from torch import Tensor, nn

from csilab.errors import check_integer, check_number
from csilab.networks.ring import RingNetwork
from csilab.part import Network
from csilab.phy.air import Batch
from csilab.phy.dft import axis_grid
from csilab.phy.linalg import unit_power
from csilab.phy.noise import Stream
from csilab.phy.records import Channel, PortRequest, Uplink
from csilab.phy.system import System
from csilab.selectors.covariance.base import CovarianceSelector
from csilab.selectors.covariance.frame import Center, Lags, lag_features
from csilab.selectors.covariance.likelihood import gaussian_loss, polarization_loss, solve
from csilab.selectors.covariance.model import Covariance, stokes

BUMP_VALUES = 7
"""A power, and a shift and a width along each of the three axes."""

CONTEXT_INPUTS = 7
CONTEXT_OUTPUTS = 5
"""The power, three values for the polarization, and the uplink's noise power."""

Outputs = Float[Tensor, "sample delay output"]


class LearnedCovariance(CovarianceSelector):
    """Predicts the downlink's angle-delay spectrum as a sum of bumps.

    A network reads the log periodogram, centered on the strongest beam. It moves, widens and
    weighs one bump for each cell of the twice oversampled (delay, horizontal) grid, so a path
    between grid points costs nothing. With `passes=2`, that first guess splits the uplink into
    signal and noise, whose periodograms show what it missed, and a second network corrects it.
    Neither is told the noise level.

    The loss is the downlink's exact Gaussian likelihood, with white noise of power `floor` added,
    so that nothing is spent on what lies below that.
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
        weighting: bool = True,
        passes: int = 2,
        width: int = 128,
        depth: int = 3,
        floor: float = 0.03,
    ) -> None:
        super().__init__(system, oversampling, beamforming, loading, ue, weighting)
        check_integer("selector.passes", passes, high=2)
        check_integer("selector.width", width)
        check_integer("selector.depth", depth)
        check_number("selector.floor", floor, 1e-3, 1)
        self.floor = floor
        delays, across = axis_grid(system.subbands, 2), axis_grid(system.horizontal, 2)
        cells = torch.cartesian_prod(delays, across).T.contiguous()
        self.register_buffer("delay_cells", cells[0], persistent=False)
        self.register_buffer("horizontal_cells", cells[1], persistent=False)
        beams = math.prod(self.frame.fine_shape)
        outputs = len(across) * BUMP_VALUES + CONTEXT_OUTPUTS
        inputs = (beams + CONTEXT_INPUTS, 3 * beams + CONTEXT_INPUTS + outputs)[:passes]
        self.passes = nn.ModuleList(
            RingNetwork(len(delays), size, outputs, width, depth if size == inputs[-1] else 1)
            for size in inputs
        )
        self.shapes = [(len(delays), size) for size in inputs]

    def covariance(self, uplink: Uplink, floor: float = 1e-3) -> Covariance:
        channel = unit_power(uplink.channel)
        center = self._center(channel)
        features = self._features(channel, center)
        outputs = self.passes[0](features)
        if len(self.passes) > 1:
            parts = self._noise_and_signal(channel, center, outputs)
            outputs = outputs + self.passes[1](torch.cat([features, *parts, outputs], 2))
        state = outputs[..., 1:4].mean(1)
        state = 0.98 * state * (1 + state.square().sum(1, keepdim=True)).rsqrt()
        # The elements are fixed in meters, so a direction's frequency scales with the carrier.
        center = center * (self.system.downlink_hz / self.system.uplink_hz)
        return Covariance(self.frame, self.frame.matrix(self._lags(outputs), floor), center, state)

    def loss(self, batch: Batch, request: PortRequest) -> Tensor:
        assert batch.uplink is not None
        covariance, downlink = self.covariance(batch.uplink, self.floor), unit_power(batch.downlink)
        target = self.frame(downlink, covariance.center)
        target = target + math.sqrt(self.floor) * batch.noise.normal(Stream.TARGET, target)
        between = polarization_loss(covariance.stokes, stokes(downlink, self.system.polarizations))
        return (gaussian_loss(covariance.matrix, target) + 0.1 * between).mean()

    def networks(self) -> dict[str, Network]:
        named = zip(("first", "second"), self.passes, self.shapes, strict=False)
        return {name: Network(network, torch.randn(2, *shape)) for name, network, shape in named}

    def _center(self, channel: Channel) -> Center:
        """The strongest beam. Squared powers favor a few strong delays over noise on all."""
        return self.frame.peak(self.frame.periodogram(channel).square().sum(1))

    def _spectrum(self, channel: Channel, center: Center) -> Float[Tensor, "sample delay beam"]:
        return (self.frame.periodogram(channel, center) + 0.02).log() / 2

    def _features(self, channel: Channel, center: Center) -> Float[Tensor, "sample delay feature"]:
        spectrum, state = (
            self._spectrum(channel, center),
            stokes(channel, self.system.polarizations),
        )
        context = torch.cat([2 * state, 2 * center, (2 * math.pi * center).cos()], 1)
        return torch.cat([spectrum, context[:, None].expand(-1, spectrum.shape[1], -1)], 2)

    def _noise_and_signal(self, channel: Channel, center: Center, guess: Outputs) -> list[Tensor]:
        """The spectra of the two LMMSE estimates under `guess`, the noise's at unit variance."""
        noise = 0.003 + 0.95 * (3 * guess[..., 4:5].mean(1, keepdim=True) - 1).sigmoid()
        matrix = self.frame.matrix(self._lags(guess) * (1 - noise), noise)
        solved = self.frame.inverse(solve(matrix, self.frame(channel, center)), center)
        solved, noise = solved.reshape(channel.shape), noise[..., None]
        return [
            self._spectrum(x, center) for x in (solved * noise.sqrt(), channel - solved * noise)
        ]

    def _lags(self, outputs: Outputs) -> Lags:
        bumps = outputs[..., CONTEXT_OUTPUTS:].reshape(len(outputs), -1, BUMP_VALUES)
        values, system = bumps.mT.contiguous(), self.system
        total = (0.3 * outputs[..., :1].mean(1)).clamp(-2, 2).exp()
        weights, shifts, widths = (
            total * (3 * values[:, 0]).softmax(1),
            values[:, 1:4],
            values[:, 4:],
        )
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
        space = (across[:, :, None] * up[:, None]).flatten(1, 2)
        return ((delay * weights[:, None]) @ space.mT).mT
