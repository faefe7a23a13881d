"""The oversampled angle-delay transform, eq. (1) of Ma et al."""

import math

import torch
from jaxtyping import Complex, Float, Int
from torch import Tensor, nn

from csilab.errors import check_integer
from csilab.kernels.rows import lookup
from csilab.kernels.spectrum import BeamPowers
from csilab.phy.linalg import phasor
from csilab.phy.records import Channel
from csilab.phy.system import System

AngleDelay = Complex[Tensor, "sample ue_antenna beam delay"]
"""Beams run as antennas do: polarization, horizontal, vertical."""

Rotation = Int[Tensor, " #sample"]
GridPower = Float[Tensor, "#sample polarization delay rotation beam"]
"""A value for each port of each rotation. `beam` runs within one polarization."""


def _rotated_beams(size: int, oversampling: int) -> Complex[Tensor, "rotation beam element"]:
    """exp(j2π·x·(i + q/O)/N)/√N, for rotation q, beam i and element x of one axis."""
    offsets = torch.arange(oversampling if size > 1 else 1, dtype=torch.float64) / oversampling
    frequencies = (offsets[:, None] + torch.arange(size)) / size
    return phasor(2 * math.pi * frequencies[..., None] * torch.arange(size)) / math.sqrt(size)


def axis_grid(size: int, oversampling: int) -> Float[Tensor, " frequency"]:
    """Evenly spaced frequencies in cycles per step, from 0 up, and then the negative ones."""
    return torch.fft.fftfreq(size * oversampling if size > 1 else 1)


def from_middle(size: int, device: torch.device | None = None) -> Float[Tensor, " position"]:
    return torch.arange(size, dtype=torch.float64, device=device) - (size - 1) / 2


def centered_dft(size: int, oversampling: int = 1) -> Complex[Tensor, "frequency position"]:
    """The DFT with phases taken from the middle, which makes every steering vector real."""
    turns = axis_grid(size, oversampling).double()[:, None] * from_middle(size)
    return phasor(-2 * math.pi * turns) / math.sqrt(size)


class DftBasis(nn.Module):
    """Transforms channels from antennas and subbands to beams and delays, and back.

    A port is one pair of a beam (i, j) and a delay d. On element (x, z) and subband m it is
    exp(+j2π(x·(i + q1/O)/N_h + z·(j + q2/O)/N_v))·exp(−j2π·m·d/M), at unit norm. Each rotation,
    numbered q1·O + q2, shifts the beams by a fraction of a step and is one orthonormal basis.
    `system` gives N_h, N_v and M, and `oversampling` is O.

    A flat channel from broadside is beam 0 at delay 0, in each polarization:

    >>> basis, channel = DftBasis(System()), torch.ones(1, 1, 32, 8, dtype=torch.complex64)
    >>> basis.transform(channel, rotation=torch.tensor([0])).abs().round().nonzero()[:, 2:].tolist()
    [[0, 0], [16, 0]]
    """

    beams: Tensor
    delays: Tensor

    def __init__(self, system: System, oversampling: int = 4) -> None:
        super().__init__()
        check_integer("ports.oversampling", oversampling, high=16)
        self.system = system
        axes = [_rotated_beams(size, oversampling) for size in (system.horizontal, system.vertical)]
        delays = _rotated_beams(system.subbands, 1)[0].conj()
        self.register_buffer("beams", torch.kron(*axes).to(torch.complex64), persistent=False)
        self.register_buffer("delays", delays.to(torch.complex64), persistent=False)
        self.powers = BeamPowers(*axes)

    @property
    def grid_shape(self) -> tuple[int, int, int, int]:
        """One sample's `[polarization, delay, rotation, beam]`."""
        system = self.system
        return system.polarizations, system.subbands, len(self.beams), system.elements

    def to_beams(self, channel: Channel, rotation: Rotation) -> Channel:
        """Antennas to beams, on each subband."""
        return self._spatial(self.beams.conj_physical(), rotation, channel)

    def from_beams(self, beams: Channel, rotation: Rotation) -> Channel:
        return self._spatial(self.beams.mT.contiguous(), rotation, beams)

    def transform(self, channel: Channel, rotation: Rotation) -> AngleDelay:
        return self.to_beams(channel, rotation) @ self.delays.mH

    def inverse(self, coefficients: AngleDelay, rotation: Rotation) -> Channel:
        return self.from_beams(coefficients @ self.delays, rotation)

    def grid_power(self, channel: Channel, paired: bool = False) -> GridPower:
        """Each port's power in every rotation, as a mean over UE antennas.

        `paired` takes the mean over polarizations too, and leaves that axis with one entry. The
        powers are interpolated, so one that is 70 dB below the strongest is lost in rounding.
        """
        rows = (channel @ self.delays.mH).unflatten(2, (self.system.polarizations, -1)).mT
        powers = self.powers(rows.flatten(1, 2)[:, :, None] if paired else rows)
        return powers.unflatten(3, (len(self.beams), -1))

    def _spatial(self, matrices: Tensor, rotation: Rotation, x: Tensor) -> Tensor:
        system, by_antenna = self.system, x.transpose(1, 2)
        columns = by_antenna.reshape(len(x), system.polarizations, system.elements, -1)
        product = lookup(matrices, rotation[:, None].expand(-1, system.polarizations)) @ columns
        return product.view(by_antenna.shape).transpose(1, 2)
