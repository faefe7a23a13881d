"""Between a band's subbands and its resource blocks.

M subbands resolve M delay taps, which we call the window. To go from blocks to subbands, `windowed`
keeps the part of a channel whose delays lie in the window. To go back, `interpolated` evaluates
those taps on each block. A DFT port is one such tap, so it is exact on both grids.
"""

import functools
import math

import torch
from jaxtyping import Complex
from torch import Tensor

from csilab.phy.dft import from_middle
from csilab.phy.linalg import leading_layers, phasor

EARLY_SHARE = 1 / 8
"""The share of the window's taps that lie before the first path, for its leakage and the clocks."""


@functools.cache
def interpolation(
    subbands: int, points: int, early: float, device: torch.device
) -> Complex[Tensor, "m k"]:
    """T[m, k] = Σ_d exp(−j2π·d·(f_k − f_m)) / M, over the window's taps d.

    f_m and f_k are the centers of the subbands and of `points` equal parts, as shares of the band.
    """
    taps = torch.arange(subbands) - round(early * subbands)
    offsets = from_middle(points) / points - from_middle(subbands)[:, None] / subbands
    return phasor(-2 * math.pi * offsets[..., None] * taps).mean(-1).to(device, torch.complex64)


def interpolated(
    values: Complex[Tensor, "... subband"], points: int, early: float = EARLY_SHARE
) -> Tensor:
    """The smooth form of `values`, at the centers of `points` equal parts of the band."""
    if points == values.shape[-1]:
        return values
    return values @ interpolation(values.shape[-1], points, early, values.device)


def windowed(values: Complex[Tensor, "... block"], subbands: int) -> Tensor:
    """The view on subbands. White noise on B blocks of a subband keeps 1/B of its power."""
    if (blocks := values.shape[-1]) == subbands:
        return values
    return values @ (
        interpolation(subbands, blocks, EARLY_SHARE, values.device).mH * (subbands / blocks)
    )


def held(values: Tensor, points: int) -> Tensor:
    """Each entry of the last axis repeated, so that the axis has `points` entries."""
    repeats = points // values.shape[-1]
    return values[..., None].expand(*values.shape, repeats).flatten(-2)


def averaged(values: Complex[Tensor, "... block"], groups: int) -> Tensor:
    """The mean over each of `groups` equal parts of the band."""
    if (blocks := values.shape[-1]) == groups:
        return values
    members = held(torch.eye(groups, dtype=values.dtype, device=values.device), blocks)
    return values @ members.T * (groups / blocks)


def pooled(
    rows: Complex[Tensor, "sample row column block"], groups: int, rank: int
) -> Complex[Tensor, "sample layer column group"]:
    """The strongest layers of each group's mean covariance, in any phase.

    Groups that are no wider than the blocks get the rows as they are.
    """
    if groups % rows.shape[-1] == 0:
        return held(rows, groups)
    rows = held(rows, math.lcm(groups, rows.shape[-1])).unflatten(-1, (groups, -1))
    stacked = rows.permute(0, 3, 1, 4, 2).flatten(2, 3)
    return leading_layers(stacked, rank).permute(0, 2, 3, 1) / math.sqrt(rows.shape[-1])
