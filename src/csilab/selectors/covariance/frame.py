"""A basis in which the covariance of independently fading paths is a real matrix.

With phases taken from the middle of each axis, the DFT of a steering vector is a real Dirichlet
kernel. Products and factorizations then cost a quarter of their complex counterparts.
"""

import math

import torch
from jaxtyping import Complex, Float
from torch import Tensor

from csilab.errors import InputError
from csilab.kernels.products import linear
from csilab.kernels.spectrum import BeamPowers
from csilab.phy.beams import Center, CenteredBeams
from csilab.phy.dft import centered_dft
from csilab.phy.linalg import divide
from csilab.phy.records import Channel
from csilab.phy.system import System

MAX_SIZE = 1024
"""Elements × subbands. Time grows with the cube of this."""

Lags = Float[Tensor, "#sample space_lag delay_lag"]
"""A spectrum's moments: along each axis, those of 1, cos(2π·l·f) and sin(2π·l·f), l ≥ 1."""


def _lag_matrices(size: int) -> Float[Tensor, "lag row column"]:
    dft = centered_dft(size)
    shifted = [2 * dft[:, lag:] @ dft[:, : size - lag].mH for lag in range(1, size)]
    identity = torch.eye(size, dtype=torch.float64)
    return torch.stack([identity, *(m.real for m in shifted), *(-m.imag for m in shifted)])


def lag_features(
    frequency: Float[Tensor, "sample path"], size: int, width: Tensor | None = None
) -> Float[Tensor, "sample lag path"]:
    """One axis's moments of Laplacian bumps at `frequency` whose deviations are `width`."""
    steps = 2 * math.pi * torch.arange(1, size, device=frequency.device)[:, None]
    phases = frequency[:, None] * steps
    waves = [phases.cos(), phases.sin()]
    if width is not None:
        decay = (width[:, None].square() * (steps.square() / 2) + 1).reciprocal()
        waves = [wave * decay for wave in waves]
    return torch.cat([torch.ones_like(frequency)[:, None], *waves], 1)


class RealFrame(CenteredBeams):
    """Takes each polarization's channel to that basis, with its `Center` moved to beam zero."""

    delay: Tensor
    fine_delay: Tensor
    space_lags: Tensor
    delay_lags: Tensor
    lags_of_block: Tensor

    def __init__(self, system: System, oversampling: int = 2) -> None:
        super().__init__(system)
        self.size = system.elements * system.subbands
        if self.size > MAX_SIZE:
            raise InputError(
                f"system.horizontal={system.horizontal} × system.vertical={system.vertical} × "
                f"system.subbands={system.subbands} is past the {MAX_SIZE} of a covariance selector"
            )
        across, up, subbands = system.horizontal, system.vertical, system.subbands
        fine = [centered_dft(size, oversampling).conj() for size in (across, up)]
        self.fine_shape, self.fine_powers = [len(axis) for axis in fine], BeamPowers(*fine)
        tables = {
            "delay": centered_dft(subbands),
            "fine_delay": centered_dft(subbands, oversampling),
            "space_lags": torch.kron(_lag_matrices(across), _lag_matrices(up)).flatten(1).T,
            "delay_lags": _lag_matrices(subbands).flatten(1).T,
            "lags_of_block": torch.linalg.pinv(_lag_matrices(subbands).flatten(1)),
        }
        for name, table in tables.items():
            single = table.to(torch.complex64 if table.is_complex() else torch.float32)
            self.register_buffer(name, single.contiguous(), persistent=False)

    def _centered(self, channel: Channel, center: Center | None) -> Tensor:
        rows = channel.reshape(len(channel), -1, self.system.elements, channel.shape[-1])
        return rows if center is None else rows * self.shift(center)[:, None, :, None]

    def forward(self, channel: Channel, center: Center) -> Complex[Tensor, "sample row size"]:
        """Each UE antenna's and polarization's coefficients."""
        return (self.beams(channel, center).mT @ self.delay.T).flatten(2)

    def beams(self, channel: Channel, center: Center) -> Complex[Tensor, "sample row subband beam"]:
        """The transform across the array alone."""
        return self._centered(channel, center).mT @ self.space.T

    def inverse(
        self, coefficients: Complex[Tensor, "sample row size"], center: Center
    ) -> Complex[Tensor, "sample row element subband"]:
        subbands = coefficients.unflatten(2, (self.system.elements, -1)) @ self.delay.conj()
        return ((subbands.mT @ self.space.conj()) * self.shift(-center)[:, None, None]).mT

    def periodogram(
        self, channel: Channel, center: Center | None = None
    ) -> Float[Tensor, "sample delay beam"]:
        """The power at each oversampled delay and beam, as a mean over the rows."""
        delays = self._centered(channel, center) @ self.fine_delay.T
        return self.fine_powers(delays.mT)

    def peak(self, powers: Float[Tensor, "sample beam"]) -> Center:
        """Where powers on the oversampled beams peak, by a parabola through their logarithms."""
        logs = powers.clamp(min=torch.finfo(powers.dtype).tiny).log()
        best, grid = logs.argmax(1, keepdim=True), logs.unflatten(1, self.fine_shape)
        indices = (best // self.fine_shape[1], best % self.fine_shape[1])
        center = []
        for axis, (index, size) in enumerate(zip(indices, self.fine_shape, strict=True), 1):
            before, at, after = (grid.roll(n, axis).flatten(1).gather(1, best) for n in (1, 0, -1))
            offset = divide(after - before, 2 * (2 * at - before - after))
            center.append(((index + offset) / size + 0.5) % 1 - 0.5)
        return torch.cat(center, 1)

    def matrix(self, lags: Lags, floor: Tensor | float = 0.0) -> Float[Tensor, "#sample size size"]:
        """The covariance that has these moments, with white noise of power `floor` added."""
        white = lags.new_zeros(lags.shape[1:])
        white[:1, :1] += 1
        return self.from_blocks(linear((lags + floor * white).mT, self.space_lags).mT)

    def from_blocks(
        self, lags: Float[Tensor, "#sample beam_pair delay_lag"]
    ) -> Float[Tensor, "#sample size size"]:
        """The covariance that has these delay moments between each pair of beams."""
        elements, subbands = self.system.elements, self.system.subbands
        blocks = linear(lags, self.delay_lags).view(-1, elements, elements, subbands, subbands)
        return blocks.transpose(2, 3).reshape(-1, self.size, self.size)
