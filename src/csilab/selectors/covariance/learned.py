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
from csilab.phy.records import Channel, Uplink
from csilab.phy.system import System
from csilab.selectors.covariance.frame import Center, Lags, RealFrame, lag_features
from csilab.selectors.covariance.likelihood import gaussian_loss, polarization_loss, solve
from csilab.selectors.covariance.model import Covariance, stokes
from csilab.selectors.covariance.selector import TrainedEstimator

BUMP_VALUES = 7
WEIGHT, SHIFTS, WIDTHS = 0, slice(1, 4), slice(4, 7)
"""A bump's outputs: a power, and a shift and a width along each of the three axes."""

CONTEXT_INPUTS, CONTEXT_OUTPUTS = 7, 5
POWER, POLARIZATION, NOISE = slice(0, 1), slice(1, 4), slice(4, 5)
"""The outputs that hold for the whole channel, before those of the bumps."""

POWER_GAIN, WEIGHT_GAIN, NOISE_GAIN = 0.3, 3, 3
"""Factors on the outputs, which set how fast each one learns."""

FIRST_LOG_WIDTHS, FIRST_NOISE_LOGIT = (-1.5, -2.5, -1.5), -1
"""What outputs of zero stand for. The widths are horizontal, vertical and in delay."""

MOST_LOG_POWER, MOST_LOG_WIDTH, MOST_POLARIZATION = 2, 8, 0.98
LEAST_FLOOR, LEAST_NOISE, NOISE_RANGE = 1e-3, 0.003, 0.95
"""Bounds that keep each covariance positive definite in float32."""

SPECTRUM_FLOOR = 0.02
"""Added to a periodogram of unit mean before its logarithm, so that deep nulls weigh little."""

POLARIZATION_WEIGHT = 0.1
"""The share of the polarization's likelihood in the loss."""

Outputs = Float[Tensor, "sample delay output"]


class LearnedCovariance(TrainedEstimator):
    """Predicts the downlink's angle-delay spectrum as a sum of bumps.

    A network reads the log periodogram, centered on the strongest beam. It moves, widens and
    weighs one bump for each cell of the twice oversampled (delay, horizontal) grid, so a path
    between grid points costs nothing. With `passes=2`, that first guess splits the uplink into
    signal and noise, whose periodograms show what it missed, and a second network corrects it.
    Neither is told the noise level.

    The loss is the downlink's exact Gaussian likelihood, with white noise of power `floor` added,
    so that nothing is spent on what lies below that.
    """

    delay_cells: Tensor
    horizontal_cells: Tensor

    def __init__(
        self, system: System, passes: int = 2, width: int = 128, depth: int = 3, floor: float = 0.03
    ) -> None:
        super().__init__(system, RealFrame(system))
        check_integer("selector.passes", passes, high=2)
        check_integer("selector.width", width)
        check_integer("selector.depth", depth)
        check_number("selector.floor", floor, LEAST_FLOOR, 1)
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

    def forward(self, uplink: Uplink, floor: float = LEAST_FLOOR) -> Covariance:
        channel = unit_power(uplink.channel)
        center = self._center(channel)
        features = self._features(channel, center)
        outputs = self.passes[0](features)
        if len(self.passes) > 1:
            parts = self._noise_and_signal(channel, center, outputs)
            outputs = outputs + self.passes[1](torch.cat([features, *parts, outputs], 2))
        state = outputs[..., POLARIZATION].mean(1)
        state = MOST_POLARIZATION * state * (1 + state.square().sum(1, keepdim=True)).rsqrt()
        # The elements are fixed in meters, so a direction's frequency scales with the carrier.
        center = center * (self.system.downlink_hz / self.system.uplink_hz)
        return Covariance(self.frame, self.frame.matrix(self._lags(outputs), floor), center, state)

    def loss(self, batch: Batch) -> Tensor:
        assert batch.uplink is not None
        covariance, downlink = self(batch.uplink, self.floor), unit_power(batch.downlink)
        target = self.frame(downlink, covariance.center)
        target = target + math.sqrt(self.floor) * batch.noise.normal(Stream.TARGET, target)
        between = polarization_loss(covariance.stokes, stokes(downlink, self.system.polarizations))
        return (gaussian_loss(covariance.matrix, target) + POLARIZATION_WEIGHT * between).mean()

    def networks(self) -> dict[str, Network]:
        named = zip(("first", "second"), self.passes, self.shapes, strict=False)
        return {name: Network(network, torch.randn(2, *shape)) for name, network, shape in named}

    def _center(self, channel: Channel) -> Center:
        """The strongest beam. Squared powers favor a few strong delays over noise on all."""
        return self.frame.peak(self.frame.periodogram(channel).square().sum(1))

    def _spectrum(self, channel: Channel, center: Center) -> Float[Tensor, "sample delay beam"]:
        return (self.frame.periodogram(channel, center) + SPECTRUM_FLOOR).log() / 2

    def _features(self, channel: Channel, center: Center) -> Float[Tensor, "sample delay feature"]:
        spectrum = self._spectrum(channel, center)
        state = stokes(channel, self.system.polarizations)
        context = torch.cat([2 * state, 2 * center, (2 * math.pi * center).cos()], 1)
        return torch.cat([spectrum, context[:, None].expand(-1, spectrum.shape[1], -1)], 2)

    def _noise_and_signal(self, channel: Channel, center: Center, guess: Outputs) -> list[Tensor]:
        """The spectra of the two LMMSE estimates under `guess`, the noise's at unit variance."""
        logit = NOISE_GAIN * guess[..., NOISE].mean(1, keepdim=True) + FIRST_NOISE_LOGIT
        noise = LEAST_NOISE + NOISE_RANGE * logit.sigmoid()
        matrix = self.frame.matrix(self._lags(guess) * (1 - noise), noise)
        solved = self.frame.inverse(solve(matrix, self.frame(channel, center)), center)
        solved, noise = solved.reshape(channel.shape), noise[..., None]
        return [
            self._spectrum(x, center) for x in (solved * noise.sqrt(), channel - solved * noise)
        ]

    def _lags(self, outputs: Outputs) -> Lags:
        bumps = outputs[..., CONTEXT_OUTPUTS:].reshape(len(outputs), -1, BUMP_VALUES)
        values, system = bumps.mT.contiguous(), self.system
        total = (POWER_GAIN * outputs[..., POWER].mean(1)).clamp(-MOST_LOG_POWER, MOST_LOG_POWER)
        weights = total.exp() * (WEIGHT_GAIN * values[:, WEIGHT]).softmax(1)
        shifts, widths = values[:, SHIFTS], values[:, WIDTHS].clamp(max=MOST_LOG_WIDTH)
        across, up, delay = (
            lag_features(cells + shift / (2 * size), size, (width + start).exp() / size)
            for cells, size, start, shift, width in zip(
                (self.horizontal_cells, torch.zeros_like(self.delay_cells), self.delay_cells),
                (system.horizontal, system.vertical, system.subbands),
                FIRST_LOG_WIDTHS,
                shifts.unbind(1),
                widths.unbind(1),
                strict=True,
            )
        )
        space = (across[:, :, None] * up[:, None]).flatten(1, 2)
        return ((delay * weights[:, None]) @ space.mT).mT
