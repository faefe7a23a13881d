"""How a UE reduces the port channel to what it quantizes. No standard fixes this."""

import torch
from jaxtyping import Complex
from torch import Tensor

from csilab.errors import InputError, check_choice
from csilab.phy.linalg import leading_layers, phasor, power, subband_layers, unit_norm
from csilab.phy.ports import PortChannel

SEARCHES = ("coherent", "eigenvector")


def check_search(search: str, num_ports: int | None) -> None:
    """Refuse an unknown search, and a choice of one where there are no beamformed ports."""
    check_choice("codebook.search", search, SEARCHES)
    if num_ports is None and search != SEARCHES[0]:
        raise InputError(
            f"codebook.search={search} has no effect with selector=antennas: it says how the UE "
            "reduces the subbands of a beamformed port to one coefficient"
        )


def subband_eigenvectors(
    channel: PortChannel, rank: int = 1
) -> Complex[Tensor, "sample layer port subband"]:
    """Each subband's unit-norm layers, real and positive on the layer's strongest port.

    The result does not depend on the gain or phase of any subband.
    """
    layers = unit_norm(subband_layers(channel, rank), 2)
    powers = power(layers).sum(-1, keepdim=True)
    # DFT ports on one beam tie, and rounding must not choose among them: the first is taken.
    strongest = (powers >= 0.9999 * powers.amax(2, keepdim=True)).byte().argmax(2, keepdim=True)
    return layers * phasor(-torch.take_along_dim(layers, strongest, 2).angle())


def port_coefficients(
    channel: PortChannel, search: str = "coherent", rank: int = 1
) -> Complex[Tensor, "sample layer port"]:
    """One coefficient for each port and layer.

    The search "coherent" sums each port over subbands. The search "eigenvector" first takes each
    subband's eigenvector, which loses the phase between subbands.
    """
    if search == "coherent":
        return leading_layers(channel.sum(-1), rank)
    return subband_eigenvectors(channel, rank).sum(-1)
