"""From a score for each DFT port to a rotation and a set of ports."""

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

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
    prior = mean * (1 - noise)
    gain = prior / (prior + noise).clamp(min=torch.finfo(prior.dtype).tiny)
    return gain * torch.addcmul(noise, gain, observed)


def _top_sum(values: Tensor, count: int) -> Tensor:
    if values.is_cpu:
        # NumPy's vectorized sort is many times faster than torch.topk on the CPU.
        return torch.from_numpy(np.sort(values.numpy())[..., -count:]).sum(-1)
    return values.topk(count, sorted=False).values.sum(-1)


def _top_indices(values: Tensor, count: int) -> Tensor:
    if values.is_cpu:
        return torch.from_numpy(np.argsort(values.detach().neg().numpy())[..., :count])
    return values.topk(count).indices


def _pools(scores: Tensor, request: PortRequest) -> tuple[Tensor, int]:
    """The pools that ports are drawn from, on the last axis, and how many each one gives."""
    if request.equal_halves and scores.shape[-2] == 2:
        return scores, request.count // 2
    return scores.flatten(-2)[..., None, :], request.count


def _each_copy(basis: DftBasis, scores: GridPower, request: PortRequest) -> tuple[int, PortRequest]:
    """How many polarizations one score stands for, and the request that each one fills."""
    copies = basis.system.polarizations // scores.shape[2]
    return copies, request._replace(count=-(-request.count // copies))


def best_rotation(basis: DftBasis, scores: GridPower, request: PortRequest) -> Rotation:
    """The rotation whose best ports hold the most."""
    _, each = _each_copy(basis, scores, request)
    return _top_sum(*_pools(scores, each)).sum(-1).argmax(1)


def best_indices(
    scores: Float[Tensor, "sample polarization port"], request: PortRequest
) -> Int[Tensor, "sample port"]:
    """The best ports of one rotation, the best first; with equal halves, within each half."""
    pools, count = _pools(scores, request)
    offsets = torch.arange(pools.shape[1], device=pools.device)[:, None] * pools.shape[2]
    return (_top_indices(pools, count) + offsets).flatten(1)


def best_ports(
    basis: DftBasis, scores: GridPower, request: PortRequest, shared: bool = False
) -> DftPorts:
    """The best rotation and its best ports.

    With one score for both polarizations, both get the same ports, and an odd one goes to the
    first.
    """
    copies, each = _each_copy(basis, scores, request)
    rotation = best_rotation(basis, scores, request)
    indices = best_indices(scores[torch.arange(len(scores), device=scores.device), rotation], each)
    indices = torch.cat([indices + copy * scores.shape[3] for copy in range(copies)], 1)
    order = torch.arange(basis.system.antennas * basis.system.subbands, device=indices.device)
    order = order.view(basis.system.polarizations, basis.system.elements, -1).mT.flatten()
    return DftPorts(basis, order[indices[:, : request.count]], rotation, shared)
