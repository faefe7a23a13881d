"""Power-loaded ports on a covariance's leading eigenvectors."""

import torch
from jaxtyping import Complex, Float
from torch import Tensor

from csilab.phy.blocks import interpolated
from csilab.phy.linalg import power
from csilab.phy.ports import BeamformedPorts, PortChannel, Ports
from csilab.phy.records import Channel, Estimate, PortRequest
from csilab.phy.selection import Prior, Selection
from csilab.phy.system import System
from csilab.selectors.covariance.loading import alternating, spreading, water_filling
from csilab.selectors.covariance.model import Covariance, Modes

TILT = 0.05
"""The exponent of the "tilted" gains: the best on validation data for the worse of two searches."""


class ModePorts(BeamformedPorts):
    """Ports on a covariance's eigenvectors, each of which stays the product of two factors.

    `between` is the factor between polarizations. `directions` is the one within a polarization,
    in the basis of the covariance's frame.
    """

    def __init__(
        self, covariance: Covariance, modes: Modes, gains: Tensor, mixing: Tensor, shared: bool
    ) -> None:
        super().__init__(modes.within.to(mixing.dtype), gains, mixing, shared)
        self.frame, self.center, self.between = covariance.frame, covariance.center, modes.between

    def along(self, channel: Channel) -> PortChannel:
        samples, ue_antennas, _, points = channel.shape
        beams = self.frame.beams(channel, self.center)
        delay = interpolated(self.frame.delay.conj(), points).conj()
        # Each subband's or block's share of the frame's coefficients.
        shares = (beams[..., None] * delay.T[:, None]).flatten(3).flatten(1, 2)
        within = shares @ self.directions.mT
        within = within.view(samples, ue_antennas, -1, points, within.shape[-1])
        return (within * self.between.mH[:, None, :, None]).sum(2).mT

    def combine(self, weights: Complex[Tensor, "sample layer port"]) -> Estimate:
        rows = (weights[:, :, None] * self.between.mT[:, None]).flatten(1, 2)
        channels = self.frame.inverse(rows @ self.directions, self.center)
        return channels.reshape(*weights.shape[:2], -1, channels.shape[-1])

    def subband_power(self) -> Float[Tensor, "#sample port subband"]:
        grid = self.directions.unflatten(2, (self.frame.system.elements, -1))
        return power(grid @ self.frame.delay.conj()).sum(2)


def coefficient_noise(ports: Ports, request: PortRequest, system: System) -> Tensor | None:
    """The variance that noisy CSI-RS is expected to add to each port's coefficient."""
    if request.pilot_noise is None:
        return None
    port_sets = system.port_sets(ports.shared)
    return request.pilot_noise * port_sets * system.subbands * ports.peak_power()


def mode_noise(request: PortRequest, system: System, shared: bool) -> Tensor | float:
    """The same, ahead of the loading, for ports of unit gain."""
    if request.pilot_noise is None:
        return 0.0
    return request.pilot_noise[:, None] * request.count * system.port_sets(shared)


def loaded_ports(
    covariance: Covariance,
    modes: Modes,
    gains: Float[Tensor, "#sample mode"],
    mixing: Complex[Tensor, "port mode"],
    request: PortRequest,
    shared: bool,
) -> Selection:
    """Ports on `modes`, and the prior that the modes make."""
    ports = ModePorts(covariance, modes, gains, mixing, shared)
    gram = (mixing.conj() * (modes.values * gains.square())[:, None]) @ mixing.T

    def lift(weights: Tensor) -> Estimate:
        return ports.combine((weights @ mixing) * (modes.values * gains)[:, None])

    noise = coefficient_noise(ports, request, covariance.frame.system)
    return Selection(ports, Prior(gram, lift, covariance.beams, noise))


def eigen_ports(
    covariance: Covariance, request: PortRequest, loading: str, shared: bool
) -> Selection:
    """Ports in the span of the leading eigenvectors.

    `loading` is "none", "diagonal" (gains of λ^(−1/4)) or "spread" (water-filling, with each
    mode spread over all the ports). A codebook that drops coefficients gets "none", since it
    needs the power to be concentrated.

    "tilted" is for a UE that looks for its timing. Such a UE would find the most energy where the
    strong paths fall on amplified weak modes, so the strong modes get slightly more instead.
    """
    modes = covariance.modes(request.count)
    values, device = modes.values, modes.values.device
    mixing, gains = alternating(request.count, device), torch.ones_like(values)
    if request.relative_error and loading == "spread":
        noise = mode_noise(request, covariance.frame.system, shared)
        mixing = spreading(request.count, device)
        gains = water_filling(values, modes.worths, request.relative_error, noise)
    elif request.relative_error and loading == "diagonal":
        gains = values.clamp(min=1e-6) ** -0.25
    elif loading == "tilted":
        gains = values.clamp(min=1e-6) ** TILT
    return loaded_ports(covariance, modes, gains, mixing, request, shared)
