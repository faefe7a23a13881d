"""How a UE reduces the port channel to what it quantizes. No standard fixes this."""

import math

import torch
from jaxtyping import Complex, Float
from torch import Tensor

from csilab.errors import InputError, check_choice
from csilab.phy.blocks import averaged, pooled
from csilab.phy.dft import from_middle
from csilab.phy.linalg import leading_layers, phasor, power, subband_layers, unit_norm
from csilab.phy.ports import PortChannel

SEARCHES = ("coherent", "timed", "eigenvector")
REAL_SEARCHES = SEARCHES[1:]
"""The searches that need no exact clock, and so may be found in a phone."""

STEPS_PER_TAP = 32
"""How finely a `timed` UE looks for its delay. The step leaves an error of about −35 dB."""


def check_search(search: str, num_ports: int | None) -> None:
    """Refuse an unknown search, and a choice of one where there are no beamformed ports."""
    check_choice("codebook.search", search, SEARCHES)
    if num_ports is None and search != SEARCHES[0]:
        raise InputError(
            f"codebook.search={search} has no effect with selector=antennas: it says how the UE "
            "reduces the subbands of a beamformed port to one coefficient"
        )


def common_delay(channel: PortChannel) -> Float[Tensor, " sample"]:
    """The delay τ that maximizes Σ_ports |Σ_m y[m]·exp(j2π·m·τ)|², in cycles per subband."""
    count = channel.shape[-1]
    rows = unit_norm(channel.flatten(1), 1).view(len(channel), -1, count)
    # That energy is a Fourier series in τ, whose coefficients are the rows' autocorrelation.
    lags = torch.fft.ifft(power(torch.fft.fft(rows, 2 * count)).sum(1))[:, :count]
    return torch.fft.irfft(lags, STEPS_PER_TAP * count).argmax(1) / (STEPS_PER_TAP * count)


def retimed(channel: PortChannel) -> PortChannel:
    """The channel with its `common_delay` taken out."""
    turns = common_delay(channel)[:, None] * from_middle(channel.shape[-1], channel.device).float()
    return channel * phasor(2 * math.pi * turns)[:, None, None]


def per_subband(blocks: PortChannel, subbands: int, search: str) -> PortChannel:
    """What a UE keeps of the resource blocks that it has measured.

    One that takes eigenvectors keeps each subband's strongest layers. The others keep the mean.
    """
    if search == "eigenvector" or subbands >= blocks.shape[-1]:
        return pooled(blocks, subbands, blocks.shape[1])
    return averaged(retimed(blocks) if search == "timed" else blocks, subbands)


def subband_eigenvectors(
    channel: PortChannel, rank: int = 1
) -> Complex[Tensor, "sample layer port subband"]:
    """Each subband's unit-norm layers, real and positive on the layer's strongest port.

    The result does not depend on the gain or phase of any subband.
    """
    return referenced(unit_norm(subband_layers(channel, rank), 2))


def referenced(layers: Complex[Tensor, "sample layer port subband"]) -> Tensor:
    """Each subband turned until the layer's strongest port is real and positive."""
    powers = power(layers).sum(-1, keepdim=True)
    # DFT ports on one beam tie, and rounding must not choose among them: the first is taken.
    strongest = (powers >= 0.9999 * powers.amax(2, keepdim=True)).byte().argmax(2, keepdim=True)
    return layers * phasor(-torch.take_along_dim(layers, strongest, 2).angle())


def port_coefficients(
    channel: PortChannel, search: str = "coherent", rank: int = 1
) -> Complex[Tensor, "sample layer port"]:
    """One coefficient for each port and layer.

    The search "coherent" sums each port over subbands, and so trusts the UE's clock. "timed" first
    takes out the delay that gives the ports the most energy. "eigenvector" first takes each
    subband's eigenvector, which loses the phase between subbands.
    """
    if search == "eigenvector":
        return subband_eigenvectors(channel, rank).sum(-1)
    return leading_layers((retimed(channel) if search == "timed" else channel).sum(-1), rank)
