"""The coefficient coding that Rel-16 and Rel-17 share (Tables 5.2.2.2.5-2 and -3).

A coefficient is p1·p2·exp(j2πc/16). Its half's reference amplitude is p1 = 2^((k1 − 15)/4) and
its own is p2 = 2^((k2 − 7)/2). Each layer's strongest coefficient is 1 and is not sent.
"""

import math
from typing import NamedTuple

import torch
from jaxtyping import Bool, Complex, Float, Int
from torch import Tensor

from csilab.phy.linalg import divide, phasor, power

TOP_REFERENCE, TOP_AMPLITUDE, PHASES = 15, 7, 16
REFERENCE_BITS, AMPLITUDE_BITS, PHASE_BITS = 4, 3, 4
PHASE_STEP = 2 * math.pi / PHASES
LOWEST = 2 ** (-TOP_AMPLITUDE / 2)

Values = Complex[Tensor, "sample layer tap beam"]
Powers = Float[Tensor, "sample layer tap beam"]
Mask = Bool[Tensor, "sample layer tap beam"]
Strongest = Int[Tensor, "sample layer"]
"""The place of each layer's strongest coefficient: beams · tap + beam."""


class Coefficients(NamedTuple):
    """The bitmap, and the indices k1, k2 and c. Where the bitmap is 0, so are k2 and c."""

    i17: Int[Tensor, "sample layer tap beam"]
    i23: Int[Tensor, "sample layer 2"]
    i24: Int[Tensor, "sample layer tap beam"]
    i25: Int[Tensor, "sample layer tap beam"]

    def references(self) -> Float[Tensor, "sample layer 1 beam"]:
        """p1 for each beam."""
        halves = torch.exp2((self.i23 - TOP_REFERENCE) / 4)
        return halves.repeat_interleave(self.i17.shape[-1] // 2, -1)[:, :, None]

    def amplitudes(self) -> Powers:
        return self.i17 * self.references() * torch.exp2((self.i24 - TOP_AMPLITUDE) / 2)

    def values(self) -> Values:
        return self.amplitudes() * phasor(self.i25 * PHASE_STEP)


def mark(strongest: Strongest, like: Tensor) -> Mask:
    """True at each layer's strongest coefficient."""
    places = torch.arange(like.shape[2] * like.shape[3], device=like.device)
    return (places == strongest[..., None]).reshape(like.shape)


def largest(scores: Tensor, count: int) -> Tensor:
    """True at the `count` largest scores along the last axis."""
    chosen = scores.topk(count, sorted=False).indices
    return torch.zeros_like(scores, dtype=torch.bool).scatter_(-1, chosen, True)


def select(powers: Powers, strongest: Strongest, limit: int) -> Mask:
    """The strongest coefficients: at most K0 = `limit` in each layer, and 2·K0 in all."""
    scores = powers.masked_fill(mark(strongest, powers), math.inf).flatten(2)
    kept = largest(scores, min(limit, scores.shape[-1]))
    if powers.shape[1] * min(limit, scores.shape[-1]) > 2 * limit:
        kept = largest(scores.masked_fill(~kept, -1).flatten(1), 2 * limit)
    return kept.reshape(powers.shape)


def quantize(values: Values, strongest: Strongest, kept: Mask, prune: bool = True) -> Coefficients:
    """The indices of least squared error, up to one complex scale for each layer.

    No report carries that scale, so the strongest coefficient need not fall on its level exactly:
    the search turns and stretches the grid, and tries three references for the weaker half.
    With `prune`, a kept coefficient that is nearer to zero than to any level is left out.
    """
    peak = mark(strongest, values)
    anchor = values.flatten(2).gather(2, strongest[..., None])[..., None]
    relative = torch.where(peak, 1, divide(values * anchor.conj(), power(anchor)) * kept)
    phase, along = _phases(relative)

    # [sample, layer, half, coefficient of that half]
    halves = along.unflatten(3, (2, -1)).transpose(2, 3).flatten(3)
    weaker = ~peak.unflatten(3, (2, -1)).any(4).any(2)
    reference, top = _references(halves, weaker, prune)
    along = along / top.repeat_interleave(values.shape[-1] // 2, -1)[:, :, None]

    bitmap = (kept & (along > LOWEST / 2) if prune else kept) | peak
    amplitude = torch.where(peak, TOP_AMPLITUDE, _steps(along).long() + TOP_AMPLITUDE)
    return Coefficients(bitmap.long(), reference, amplitude * bitmap, phase * bitmap)


def _phases(relative: Values) -> tuple[Tensor, Powers]:
    """Each phase index on the best of a few turned grids, and the length along that phase."""
    squared = power(relative)
    steps = torch.atan2(relative.imag.contiguous(), relative.real.contiguous()) / PHASE_STEP
    # Under half a step, so that the strongest coefficient keeps the index 0.
    turns = torch.linspace(-0.4, 0.4, 9, device=steps.device)
    turned = steps.flatten(2)[:, :, None] - turns[:, None]
    error = ((turned - turned.round()).square() * squared.flatten(2)[:, :, None]).sum(-1)
    steps = steps - turns[error.argmin(-1)][..., None, None]
    nearest = steps.round()
    return nearest.long() % PHASES, squared.sqrt() * ((steps - nearest) * PHASE_STEP).cos()


def _steps(along: Tensor) -> Tensor:
    """k2 − 7 of the nearest amplitude. Midway between levels is above their geometric mean."""
    steps = 2 * torch.log2(along.clamp(LOWEST, 1) / math.cosh(math.log(2) / 4))
    return steps.round()


def _references(halves: Tensor, weaker: Tensor, prune: bool) -> tuple[Tensor, Tensor]:
    """k1 of each half, and where its top level lies on the best of a few stretched grids."""
    gains = torch.exp2(torch.linspace(-0.25, 0.25, 7, device=halves.device))[:, None, None]
    offsets = torch.arange(-1, 2, device=halves.device)[:, None]
    # Candidates are [sample, layer, gain, offset, half].
    peaks = halves.amax(-1)[:, :, None, None] / gains
    steps = ((4 * torch.log2(peaks)).round() + offsets).clamp(1 - TOP_REFERENCE, 0)
    steps = steps * weaker[:, :, None, None]
    tops = gains * torch.exp2(steps / 4)
    along = halves[:, :, None, None] / tops[..., None]
    # A coefficient that is not sent has the length 0, and no error from any grid.
    floor = LOWEST / 2 if prune else 0
    levels = torch.exp2(_steps(along) / 2) * (along > floor)
    error = (along - levels).square().sum(-1) * tops.square()
    # Grids 3 dB apart share their levels, and rounding must not decide between them.
    error, offset = (error * (1 + 1e-3 * offsets) * gains**1e-3).min(3, keepdim=True)
    gain = error.sum(-1, keepdim=True).argmin(2, keepdim=True)
    steps, tops = (x.gather(3, offset).take_along_dim(gain, 2)[:, :, 0, 0] for x in (steps, tops))
    return steps.long() + TOP_REFERENCE, tops
