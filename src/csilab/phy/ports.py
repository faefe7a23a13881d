"""How the base station beamforms CSI-RS: DFT ports, dense beamformed ports or plain antennas."""

from abc import ABC, abstractmethod

import torch
from jaxtyping import Complex, Float, Int
from torch import Tensor

from csilab.kernels.rows import lookup, own_rows
from csilab.phy.blocks import interpolated
from csilab.phy.dft import DftBasis, Rotation
from csilab.phy.linalg import power
from csilab.phy.records import Channel, Estimate, Groups

PortChannel = Complex[Tensor, "sample ue_antenna port subband"]
Coefficients = Complex[Tensor, "sample layer port #subband"]


class Ports(ABC):
    """Port p has weights b[p, antenna, subband], and measures Σ_a h[a, m]·conj(b[p, a, m]).

    A sample axis of length 1 means the same ports for every sample.
    """

    groups: Groups
    shared: bool = False
    """Whether one set of ports serves every user of the cell."""

    @property
    def count(self) -> int:
        return self.groups.shape[1]

    @abstractmethod
    def measure(self, channel: Channel) -> PortChannel:
        """What the UE receives from each port on each subband."""

    def measure_blocks(self, channel: Channel, subbands: int) -> PortChannel:
        """The same on each resource block, where each port's weights take their smooth form."""
        samples, _, antennas, blocks = channel.shape
        probes = torch.eye(antennas).to(channel)[..., None].expand(samples, -1, -1, subbands)
        weights = interpolated(self.measure(probes).conj(), blocks)
        return torch.einsum("suak,sapk->supk", channel, weights.conj())

    @abstractmethod
    def expand(self, coefficients: Coefficients) -> Estimate:
        """The channel in the ports' span that has these coefficients: eq. (2) of Ma et al."""

    @abstractmethod
    def peak_power(self) -> Float[Tensor, " #sample"] | float:
        """Σ_p ‖b[p, :, m]‖² on the subband where it is largest."""

    def captured(self, measured: PortChannel) -> Float[Tensor, " sample"] | None:
        """The measured channel's power in the ports' span, or None where they span everything."""
        return None


def halves(count: int, device: torch.device) -> Groups:
    """Group 0 for the first half of the ports, and group 1 for the rest."""
    return (2 * torch.arange(count, device=device) >= count).long()[None]


class Antennas(Ports):
    """Plain CSI-RS: one port for each antenna."""

    shared = True

    def __init__(self, count: int, device: torch.device) -> None:
        self.groups = halves(count, device)

    def measure(self, channel: Channel) -> PortChannel:
        return channel

    def measure_blocks(self, channel: Channel, subbands: int) -> PortChannel:
        return channel

    def expand(self, coefficients: Coefficients) -> Estimate:
        return coefficients

    def peak_power(self) -> float:
        return float(self.count)


class DftPorts(Ports):
    """Ports of one `rotation` of `basis`. Each of the `indices` is beam × subbands + delay."""

    def __init__(
        self,
        basis: DftBasis,
        indices: Int[Tensor, "#sample port"],
        rotation: Rotation,
        shared: bool = False,
    ) -> None:
        self.basis, self.indices, self.rotation, self.shared = basis, indices, rotation, shared
        system = basis.system
        self._beams = indices.div(system.subbands, rounding_mode="trunc")
        self._delays = (indices - self._beams * system.subbands)[:, None]
        if system.polarizations == 2:
            self.groups = (self._beams >= system.elements).long()
        else:
            self.groups = halves(indices.shape[1], indices.device)

    def measure(self, channel: Channel) -> PortChannel:
        beams = self.basis.to_beams(channel, self.rotation).transpose(1, 2)
        ramps = interpolated(self.basis.delays, channel.shape[-1]).conj_physical()
        return own_rows(beams, self._beams).transpose(1, 2) * lookup(ramps, self._delays)

    def measure_blocks(self, channel: Channel, subbands: int) -> PortChannel:
        return self.measure(channel)

    def expand(self, coefficients: Coefficients) -> Estimate:
        system = self.basis.system
        grid = coefficients.new_zeros(*coefficients.shape[:2], system.antennas, system.subbands)
        turned = coefficients * lookup(self.basis.delays, self._delays)
        grid.scatter_add_(2, self._beams[:, None, :, None].expand(turned.shape), turned)
        return self.basis.from_beams(grid, self.rotation)

    def peak_power(self) -> float:
        return self.count / self.basis.system.subbands

    def captured(self, measured: PortChannel) -> Float[Tensor, " sample"]:
        return power(measured.sum(-1)).sum((1, 2))


class BeamformedPorts(Ports):
    """Ports of any shape: b[p] = Σ_i mixing[p, i]·gains[i]·directions[i].

    The directions d[i] are orthonormal and `mixing` is unitary. A direction with no gain is not
    sent. A subclass that holds its directions in another form overrides the last three methods.
    """

    def __init__(
        self,
        directions: Complex[Tensor, "#sample port antenna subband"],
        gains: Float[Tensor, "#sample port"],
        mixing: Complex[Tensor, "port port"],
        shared: bool = False,
    ) -> None:
        self.directions, self.gains, self.mixing, self.shared = directions, gains, mixing, shared
        self.groups = halves(len(mixing), mixing.device)

    def measure(self, channel: Channel) -> PortChannel:
        loaded = self.along(channel) * self.gains[:, None, :, None]
        return (loaded.mT @ self.mixing.mH).mT

    def measure_blocks(self, channel: Channel, subbands: int) -> PortChannel:
        return self.measure(channel)

    def expand(self, coefficients: Coefficients) -> Estimate:
        weights = self._weights(coefficients)
        channels = self.combine(weights.flatten(1, 2)).unflatten(1, weights.shape[1:3])
        return channels[:, :, 0] if weights.shape[2] == 1 else channels.diagonal(dim1=2, dim2=4)

    def peak_power(self) -> Float[Tensor, " #sample"]:
        return (self.subband_power() * self.gains[..., None].square()).sum(1).amax(-1)

    def captured(self, measured: PortChannel) -> Float[Tensor, " sample"]:
        return power(self._weights(measured.sum(-1, keepdim=True))).sum((1, 2, 3))

    def _weights(self, coefficients: Coefficients) -> Complex[Tensor, "sample layer #subband port"]:
        """The coefficients along the directions."""
        inverse = torch.where(self.gains > 0, 1 / self.gains, 0)
        return (coefficients.mT @ self.mixing) * inverse[:, None, None]

    def along(self, channel: Channel) -> PortChannel:
        """Σ_a h[a, m]·conj(d[i, a, m]), on the channel's own subbands or blocks."""
        directions = interpolated(self.directions, channel.shape[-1])
        return (channel[:, :, None] * directions[:, None].conj()).sum(3)

    def combine(self, weights: Complex[Tensor, "sample layer port"]) -> Estimate:
        """Σ_i w[i]·d[i]."""
        return (weights @ self.directions.flatten(2)).unflatten(2, self.directions.shape[2:])

    def subband_power(self) -> Float[Tensor, "#sample port subband"]:
        """Σ_a |d[i, a, m]|²."""
        return power(self.directions).sum(2)
