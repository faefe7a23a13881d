"""Ports for a UE that takes each subband's eigenvector, and so loses the phase between subbands.

Such a UE turns each subband until its strongest port is real. The base station makes sure which
port that is: a reference port, flat over the band, on the strongest beam u, with gain g[m]. The UE
then reports h[m]·conj(g[m])/|g[m]|. That channel gives the same precoders, and its covariance
follows from the downlink's, so the other ports go on its eigenvectors.
"""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from csilab.kernels.factorization import leading
from csilab.phy.linalg import divide, power
from csilab.phy.records import PortRequest
from csilab.phy.selection import Selection
from csilab.selectors.covariance.eigen_ports import loaded_ports, mode_noise
from csilab.selectors.covariance.frame import RealFrame
from csilab.selectors.covariance.loading import spreading, water_filling
from csilab.selectors.covariance.model import Covariance, Modes, mean_along

MARGIN = 5.0
"""The reference port's power over that of the others in its half. More would push them toward the
quantizer's floor, and less would let one of them take its place."""

SECOND_HALF = 0.1
"""The second half's power over the first's. It has an amplitude reference of its own."""

RIPPLE = 0.4
"""The amplitude left along u: |g| varies less than g, and the UE evens it out further."""


def _turned(frame: RealFrame, blocks: Tensor, beam: Tensor) -> Float[Tensor, "sample size size"]:
    """The covariance after each subband is turned by the phase of `beam`'s gain.

    The phases of two Gaussians with correlation ρ have the correlation
    (π/4)·ρ·₂F₁(½, ½; 2; |ρ|²), and each delay lag is multiplied by its conjugate.
    """
    subbands = frame.system.subbands
    lags = blocks.flatten(3).flatten(1, 2) @ frame.lags_of_block
    own = (beam[:, :, None] * beam[:, None]).flatten(1)[:, None] @ lags

    def complex_lags(x: Tensor) -> Tensor:
        return torch.complex(x[..., 1:subbands], x[..., subbands:])

    correlation = complex_lags(own) / own[..., :1]
    squared = power(correlation)
    phases = correlation * (math.pi / 4) * (1 + squared / 8 + (4 / math.pi - 9 / 8) * squared**3)
    turned = complex_lags(lags) * phases.conj()
    return frame.from_blocks(torch.cat([lags[..., :1], turned.real, turned.imag], 2))


def _modes(covariance: Covariance, beam: Tensor, count: int) -> Modes:
    """The reference port's direction, with no value yet, and the turned channel's modes."""
    frame, (shares, states) = covariance.frame, covariance.polarization()
    delays = torch.eye(frame.system.subbands, device=beam.device)
    on_beam = (beam[:, None, :, None] * delays[:, None]).flatten(2)
    removed = 1 - RIPPLE * (1 - delays[:, :1])
    turned = own = _turned(frame, covariance.blocks(), beam)
    for _ in ("rows", "columns"):
        own = (own - on_beam.mT @ (removed * (on_beam @ own))).mT
    depth = min(covariance.depth(count), frame.size - 1)
    pairs = [leading(matrix, depth) for matrix in (own, turned)[: shares.shape[1]]]
    values, vectors = (torch.stack(each, 1) for each in zip(*pairs, strict=True))
    others = covariance.best(values, vectors, count - 1)
    reference = (shares[:, :1], shares[:, :1], states[:, :1], on_beam[:, :1])
    return Modes(*(torch.cat(each, 1) for each in zip(reference, others, strict=True)))


def reference_ports(covariance: Covariance, request: PortRequest, shared: bool) -> Selection:
    """The reference port, then the stronger modes spread over its half, then the weaker ones."""
    system, count = covariance.frame.system, request.count
    elements, subbands = system.elements, system.subbands
    spatial = covariance.spatial()
    beam_powers, beams = leading(spatial, min(elements, 4))
    modes = _modes(covariance, beams[:, -1], count)

    # The UE ranks ports by their power summed over subbands, which takes in every delay.
    shares, states = covariance.polarization()
    gains_by_state = power(modes.between @ states.mH) * shares[:, None]
    heard = mean_along(modes.within, spatial) * gains_by_state.sum(2)
    noise, error = mode_noise(request, system, shared), request.relative_error or 0.02
    # Half the loading in decibels: whole, it would make the weak modes too loud.
    gains = water_filling(modes.values[:, 1:], modes.worths[:, 1:], error, noise).sqrt()
    sizes = [1, (count - 1) // 2, count // 2]
    parts = torch.cat([torch.ones_like(gains[:, :1]), gains], 1).split(sizes, 1)
    levels = (MARGIN, 1.0, SECOND_HALF)
    gains = torch.cat(
        [
            divide(part * math.sqrt(level), (part.square() * each).mean(1, keepdim=True).sqrt())
            for part, each, level in zip(parts, heard.split(sizes, 1), levels, strict=True)
        ],
        1,
    )
    # The reference's coefficient is Σ|g[m]|, whose mean square is about (π/4)·M²·E|g|².
    reference = math.pi / 4 * subbands * shares[:, :1] * beam_powers[:, -1:]
    modes = modes._replace(values=torch.cat([reference, modes.values[:, 1:]], 1))
    mixing = torch.block_diag(*(spreading(size, gains.device) for size in sizes))
    return loaded_ports(covariance, modes, gains, mixing, request, shared)
