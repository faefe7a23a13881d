"""From a score for each DFT port to a rotation and a set of ports."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from csilab.kernels.largest import best_candidate, top_indices
from csilab.kernels.rows import own_rows
from csilab.phy.dft import DftBasis, GridPower, Rotation
from csilab.phy.linalg import divide, mean_power, per_sample
from csilab.phy.ports import DftPorts
from csilab.phy.records import PortRequest, Uplink


def normalized(uplink: Uplink) -> Uplink:
    """The uplink at unit mean power, noise included, so that no choice depends on its scale."""
    total = mean_power(uplink.channel)
    channel = divide(uplink.channel, per_sample(total.sqrt(), uplink.channel))
    return Uplink(channel, divide(uplink.noise_power, total))


def wiener_power(observed: Tensor, mean: Tensor, noise_share: Float[Tensor, " sample"]) -> Tensor:
    """E|x|² given y = x + n with x ~ CN(0, mean): |g·y|² + g·σ², where g = mean / (mean + σ²).

    `observed` is |y|² of a normalized uplink, and `mean` is that of channels of unit power.
    """
    noise = per_sample(noise_share.clamp(max=0.99), observed)
    gain = mean / (mean + (noise / (1 - noise)).clamp(min=torch.finfo(mean.dtype).tiny))
    return gain * (gain * observed + noise)


def _pools(scores: Tensor, request: PortRequest) -> tuple[Tensor, int]:
    """The scores as pools, and the ports to take from each. Equal halves make two pools."""
    if request.equal_halves and scores.shape[1] == 2:
        return scores, request.count // 2
    return scores.flatten(1, 2)[:, None], request.count


def _each_copy(basis: DftBasis, scores: GridPower, request: PortRequest) -> tuple[int, PortRequest]:
    """How many polarizations share one score (2 if paired), and each one's part of `request`."""
    copies = basis.system.polarizations // scores.shape[1]
    return copies, request._replace(count=-(-request.count // copies))


def best_rotation(basis: DftBasis, scores: GridPower, request: PortRequest) -> Rotation:
    """The rotation whose best ports have the largest sum of scores."""
    _, each = _each_copy(basis, scores, request)
    return best_candidate(*_pools(scores, each))


def best_indices(
    scores: Float[Tensor, "sample polarization port"], request: PortRequest
) -> Int[Tensor, "sample port"]:
    """The best ports of one rotation, the best first; with equal halves, within each half."""
    pools, count = _pools(scores, request)
    offsets = torch.arange(pools.shape[1], device=pools.device)[:, None] * pools.shape[2]
    return (top_indices(pools, count) + offsets).flatten(1)


def best_ports(
    basis: DftBasis, scores: GridPower, request: PortRequest, shared: bool = False
) -> DftPorts:
    """The best rotation and its best ports.

    With one score for both polarizations, both get the same ports, and an odd one goes to the
    first.
    """
    copies, each = _each_copy(basis, scores, request)
    rotation = best_rotation(basis, scores, request)
    # For each polarization and delay, the row of beams that belongs to the chosen rotation.
    rows = torch.arange(scores.shape[1] * scores.shape[2], device=scores.device) * scores.shape[3]
    chosen = own_rows(scores.flatten(1, 3), rows + rotation[:, None])
    chosen = chosen.unflatten(1, scores.shape[1:3]).mT.flatten(2)
    indices = best_indices(chosen, each)
    indices = torch.cat([indices + copy * chosen.shape[2] for copy in range(copies)], 1)
    return DftPorts(basis, indices[:, : request.count], rotation, shared)
