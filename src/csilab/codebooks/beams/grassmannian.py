"""Grassmannian line packings: beams that lie as far apart as a search can put them."""

import functools
import math

import torch
from jaxtyping import Complex, Float
from torch import Tensor

from csilab.codebooks.beams.base import BeamCodebook
from csilab.codebooks.beams.rvq import isotropic
from csilab.kernels.nearest import Words, as_real
from csilab.phy.linalg import power, unit_norm
from csilab.phy.system import System

MAX_PACKING_BITS = 10
MAX_STARTS = 16

# Small packings have many local optima and cheap steps, so they get more starts and more steps.
PAIRS_PER_STEP = 2**16
MIN_STEPS, MAX_STEPS = 100, 600
FIRST_EXPONENT, LAST_EXPONENT = 2.0, 200.0
FIRST_STEP, LAST_STEP = 0.1, 0.0005
MOMENTUM = 0.9

Lines = Complex[Tensor, "*start line dimension"]


def overlaps(lines: Lines) -> Complex[Tensor, "*start line line"]:
    """The lines' inner products, with a zero diagonal."""
    gram = lines @ lines.mH
    gram.diagonal(dim1=-2, dim2=-1).zero_()
    return gram


def coherence(lines: Lines) -> Float[Tensor, "*start"]:
    """The largest |c_iᴴ c_j| between two different lines."""
    return power(overlaps(lines)).amax((-2, -1)).sqrt()


@functools.cache
def packing(dimension: int, count: int) -> Words:
    """`count` unit vectors of low coherence.

    Descends Σ |c_iᴴ c_j|^(2p) with momentum while p grows, so that the sum tends to its largest
    term, from several fixed starts at once.
    """
    if count <= dimension:
        # Any orthonormal set is optimal. One in general position favors no antenna or direction.
        return torch.linalg.qr(isotropic((count, dimension), 0).T).Q.T.contiguous()
    starts = min(max(PAIRS_PER_STEP // count**2, 1), MAX_STARTS)
    steps = min(max(MAX_STEPS * PAIRS_PER_STEP // count**2, MIN_STEPS), MAX_STEPS)
    lines = isotropic((starts, count, dimension), 0)
    velocity = torch.zeros_like(lines)
    for progress in torch.linspace(0, 1, steps).tolist():
        exponent = FIRST_EXPONENT * (LAST_EXPONENT / FIRST_EXPONENT) ** progress
        step = FIRST_STEP * (LAST_STEP / FIRST_STEP) ** progress
        gram = overlaps(lines)
        squared = power(gram)
        relative = squared.div_(squared.amax((1, 2), keepdim=True))
        # The floor keeps the weights out of the denormal range, where a CPU is very slow.
        weights = relative.clamp_min_(math.exp(-30 / exponent)).log_().mul_(exponent - 1).exp_()
        gradient = gram.mul_(weights) @ lines
        gradient -= lines * (as_real(gradient) * as_real(lines)).sum(2, keepdim=True)
        direction = unit_norm(gradient.flatten(1), 1).view_as(lines) * math.sqrt(count)
        velocity = MOMENTUM * velocity - step * direction
        lines = unit_norm(lines + velocity, 2)
    return lines[coherence(lines).argmin()]


class Grassmannian(BeamCodebook):
    """The beams with the largest minimum chordal distance, the design for isotropic channels."""

    def __init__(
        self, system: System, num_ports: int | None = None, bits: int | None = None
    ) -> None:
        super().__init__(system, num_ports, bits, limit=MAX_PACKING_BITS)
        codewords = packing(system.antennas, 2**self.bits).clone()
        self.register_buffer("codewords", codewords, persistent=False)
