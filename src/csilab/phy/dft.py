"""The oversampled angle-delay transform, eq. (1) of Ma et al."""

import math

import torch
from jaxtyping import Complex, Float, Int
from torch import Tensor, nn

from csilab.errors import check_integer
from csilab.phy.linalg import phasor
from csilab.phy.records import Channel
from csilab.phy.system import System

AngleDelay = Complex[Tensor, "sample ue_antenna beam delay"]
"""Beams run as antennas do: polarization, horizontal, vertical."""

Rotation = Int[Tensor, " #sample"]
GridPower = Float[Tensor, "#sample rotation polarization port"]
"""A value for each port of one polarization, with the beam fastest, in each rotation."""


def _rotated_beams(size: int, oversampling: int) -> Complex[Tensor, "rotation beam element"]:
    offsets = torch.arange(oversampling if size > 1 else 1, dtype=torch.float64) / oversampling
    frequencies = (offsets[:, None] + torch.arange(size)) / size
    return phasor(2 * math.pi * frequencies[..., None] * torch.arange(size)) / math.sqrt(size)


def axis_grid(size: int, oversampling: int) -> Float[Tensor, " frequency"]:
    """Evenly spaced frequencies in cycles per step, from 0 up, and then the negative ones."""
    return torch.fft.fftfreq(size * oversampling if size > 1 else 1)


def from_middle(size: int) -> Float[Tensor, " position"]:
    return torch.arange(size, dtype=torch.float64) - (size - 1) / 2


def centered_dft(size: int, oversampling: int = 1) -> Complex[Tensor, "frequency position"]:
    """The DFT with phases taken from the middle, which makes every steering vector real."""
    turns = axis_grid(size, oversampling).double()[:, None] * from_middle(size)
    return phasor(-2 * math.pi * turns) / math.sqrt(size)


class DftBasis(nn.Module):
    """Orthonormal angle-delay bases, one for each rotation.

    Port (beam, delay) is exp(+j2π(x·(i + q1/O)/N_h + z·(j + q2/O)/N_v))·exp(−j2π·m·delay/M), at
    unit norm. Rotation q1·O + q2 shifts the beams, never the delays. At these sizes a matrix
    product is faster than an FFT.
    """

    beams: Tensor
    delays: Tensor
    centered: Tensor
    kernels: Tensor

    def __init__(self, system: System, oversampling: int = 4) -> None:
        super().__init__()
        check_integer("ports.oversampling", oversampling, high=16)
        self.system = system
        beams = torch.einsum(
            "pix,qjz->pqijxz",
            _rotated_beams(system.horizontal, oversampling),
            _rotated_beams(system.vertical, oversampling),
        ).reshape(-1, system.elements, system.elements)
        delays = _rotated_beams(system.subbands, 1)[0].conj()
        self.register_buffer("beams", beams.to(torch.complex64), persistent=False)
        self.register_buffer("delays", delays.to(torch.complex64), persistent=False)
        # In the centered DFT each beam is real but for one phase, which halves `grid_power`'s work.
        centered = torch.kron(centered_dft(system.horizontal), centered_dft(system.vertical))
        kernels = centered @ beams.mT
        kernels = (kernels * phasor(-kernels.square().sum(1, keepdim=True).angle() / 2)).real
        self.register_buffer("centered", centered.to(torch.complex64), persistent=False)
        self.register_buffer("kernels", kernels.float().contiguous(), persistent=False)

    @property
    def grid_shape(self) -> tuple[int, int, int]:
        """One sample's `[rotation, polarization, port]`."""
        system = self.system
        return len(self.beams), system.polarizations, system.elements * system.subbands

    def to_beams(self, channel: Channel, rotation: Rotation) -> Channel:
        """Antennas to beams, on each subband."""
        return self._spatial(self.beams[rotation].conj(), channel)

    def from_beams(self, beams: Channel, rotation: Rotation) -> Channel:
        return self._spatial(self.beams[rotation].mT, beams)

    def transform(self, channel: Channel, rotation: Rotation) -> AngleDelay:
        return self.to_beams(channel, rotation) @ self.delays.mH

    def inverse(self, coefficients: AngleDelay, rotation: Rotation) -> Channel:
        return self.from_beams(coefficients @ self.delays, rotation)

    def grid_power(self, channel: Channel) -> GridPower:
        """Each port's power in every rotation, as a mean over UE antennas."""
        rotations, _, _ = self.grid_shape
        delays = (channel @ self.delays.mH).unflatten(2, (self.system.polarizations, -1))
        rows = delays.mT.reshape(-1, self.system.elements) @ self.centered.T
        real, imag = (
            torch.bmm(part.contiguous().expand(rotations, -1, -1), self.kernels)
            for part in (rows.real, rows.imag)
        )
        grid = real.square_().addcmul_(imag, imag)
        grid = grid.view(rotations, *channel.shape[:2], *self.grid_shape[1:])
        return (grid.mean(2) if channel.shape[1] > 1 else grid[:, :, 0]).transpose(0, 1)

    def _spatial(self, matrix: Tensor, x: Tensor) -> Tensor:
        columns = x.unflatten(2, (self.system.polarizations, -1)).movedim(3, 1)
        product = matrix @ columns.flatten(2)
        return product.view(columns.shape).movedim(1, 3).flatten(2, 3)
