"""DFT ports from a covariance, for a base station that is limited to them."""

import torch
from torch import Tensor

from csilab.phy.dft import DftBasis
from csilab.phy.linalg import power
from csilab.phy.records import Estimate, PortRequest
from csilab.phy.selection import Prior, Selection
from csilab.selectors.covariance.eigen_ports import coefficient_noise
from csilab.selectors.covariance.model import Covariance
from csilab.selectors.ranking import best_ports


def dft_ports(
    covariance: Covariance, basis: DftBasis, request: PortRequest, shared: bool
) -> Selection:
    """The rotation and DFT ports with the most expected power."""
    frame, system = covariance.frame, covariance.frame.system
    samples, elements, subbands = len(covariance.matrix), system.elements, system.subbands
    beams = basis.beams.flatten(0, 1) @ frame.shifted_space(covariance.center).mT
    # The frame's frequency k is the basis's delay −k.
    order = -torch.arange(subbands, device=beams.device) % subbands
    by_delay = covariance.blocks().diagonal(dim1=3, dim2=4)[..., order].flatten(2)
    # The power of beam b at a delay is bᴴRb, for that delay's real block R.
    products = (beams @ by_delay.to(beams.dtype)).unflatten(2, (elements, subbands))
    powers = (products * beams.conj()[..., None]).real.sum(2)
    powers = powers.unflatten(1, (-1, elements)).movedim(3, 1).contiguous()
    values, vectors = covariance.polarization()
    shares = (values[..., None] * power(vectors)).sum(1)
    scores = powers[:, None] * shares[:, :, None, None, None]
    ports = best_ports(basis, scores, request, shared)
    identity = torch.eye(request.count, dtype=torch.complex64, device=scores.device)
    lifted = covariance.apply(ports.expand(identity[None, :, :, None].expand(samples, -1, -1, -1)))

    def lift(weights: Tensor) -> Estimate:
        return (weights @ lifted.flatten(2)).unflatten(2, lifted.shape[2:])

    noise = coefficient_noise(ports, request, system)
    return Selection(ports, Prior(ports.measure(lifted).sum(-1).mT, lift, covariance.beams, noise))
