"""Constant-modulus steering vectors of a planar, dual-polarized array."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from csilab.kernels.nearest import Words
from csilab.phy.linalg import phasor, power
from csilab.phy.system import System

# Half a step of these grids costs under 0.1 % of the gain on a line, and 0.7 % on a plane.
LINEAR_OVERSAMPLING = 32
PLANAR_OVERSAMPLING = 16
BLOCK_ELEMENTS = 2**20


def axis_sizes(system: System) -> tuple[int, int, int]:
    """The array's axes, slowest first. Co-phasing is steering along an axis of two elements."""
    return system.polarizations, system.horizontal, system.vertical


def steering_vectors(system: System, cycles: Float[Tensor, "word 3"]) -> Words:
    """Unit-norm beams whose phase advances by `cycles` for each element of each axis."""
    axes = [torch.arange(size, device=cycles.device) for size in axis_sizes(system)]
    turns = cycles @ torch.cartesian_prod(*axes).T.to(cycles.dtype)
    return phasor(2 * math.pi * turns.frac()) / math.sqrt(system.antennas)


def nearest_steering(system: System, centroids: Words) -> Words:
    """The steering vector a with the largest |aᴴ t| for each centroid t: the paper's codeword."""
    _, columns, rows = sizes = axis_sizes(system)
    oversampling = PLANAR_OVERSAMPLING if min(columns, rows) > 1 else LINEAR_OVERSAMPLING
    grid = [size * oversampling if size > 1 else 1 for size in (columns, rows)]
    cycles = []
    for block in centroids.split(max(1, BLOCK_ELEMENTS // math.prod(grid))):
        spectrum = torch.fft.fft2(block.unflatten(1, sizes), s=grid).flatten(2)
        # The best co-phase adds the two polarizations' magnitudes.
        peak = power(spectrum).sqrt().sum(1).argmax(1)
        values = torch.take_along_dim(spectrum, peak[:, None, None], 2)[..., 0]
        cophase = (values[:, -1] * values[:, 0].conj()).angle() / (2 * math.pi)
        cycles.append(
            torch.stack([cophase, peak // grid[1] / grid[0], peak % grid[1] / grid[1]], 1)
        )
    return steering_vectors(system, torch.cat(cycles))
