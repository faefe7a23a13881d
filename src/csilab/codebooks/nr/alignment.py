"""Fits a few delay-domain coefficients to vectors whose scale on each subband is free.

For targets b_t and a precoder w_t with a sparse spectrum, the SGCS is the mean of
|w_tᴴb_t|² / ‖w_t‖², which is ‖b_t‖² − min_α ‖b_t − α·w_t‖². The fit alternates between the
best α_t for each subband and a gradient step on w, after which the spectrum is made sparse again.
"""

import math

import torch
from jaxtyping import Complex, Float
from torch import Tensor, nn

from csilab.codebooks.nr.standard import dft
from csilab.phy.linalg import divide

Planes = Float[Tensor, "2 subband beam *batch"]
"""Real and imaginary parts, with the batch last: sums over the short axes then run in SIMD."""

STEPS_PER_SUPPORT = 3
HALVINGS = 7
OCTAVES = 12
"""The threshold on a coefficient's power is looked for this far below the strongest."""


def to_planes(x: Complex[Tensor, "*batch subband beam"]) -> Planes:
    return torch.view_as_real(x).movedim((-1, -3, -2), (0, 1, 2)).contiguous()


def from_planes(x: Planes) -> Complex[Tensor, "*batch subband beam"]:
    return torch.view_as_complex(x.movedim((0, 1, 2), (-1, -3, -2)).contiguous())


def squared(x: Tensor) -> Tensor:
    return x[0].square().addcmul_(x[1], x[1])


def times_conjugate(x: Tensor, y: Tensor, out: Tensor | None = None) -> Tensor:
    """x·conj(y), on planes."""
    product = torch.mul(x, y[0], out=out)
    product[0].addcmul_(x[1], y[1])
    product[1].addcmul_(x[0], y[1], value=-1)
    return product


def step(
    targets: Planes, precoders: Planes, out: Planes | None = None
) -> tuple[Planes, Float[Tensor, "*batch"]]:
    """Precoders nearer to the targets, and the SGCS of the given ones, summed over subbands."""
    work = torch.mul(precoders, precoders, out=out)
    norms = work.sum(2, keepdim=True).sum(0)
    scales = divide(times_conjugate(targets, precoders, work).sum(2, keepdim=True), norms)
    weights = squared(scales)
    # Between one step size for the band and one for each subband. Either alone converges slower.
    sizes = divide(weights.new_full((), 2), weights + weights.mean(0))
    nearer = times_conjugate(targets, scales * sizes, work).addcmul_(precoders, 1 - weights * sizes)
    return nearer, (weights * norms).sum((0, 1))


class Alignment(nn.Module):
    """The fit with at most `limit` coefficients on `taps` taps, for many starts at once."""

    synthesis: Tensor

    def __init__(self, subbands: int, taps: int, limit: int) -> None:
        super().__init__()
        self.taps, self.limit = taps, limit
        real, imag = torch.view_as_real(dft(subbands) / math.sqrt(subbands)).unbind(-1)
        synthesis = torch.cat([torch.cat([real, -imag], 1), torch.cat([imag, real], 1)])
        self.register_buffer("synthesis", synthesis, persistent=False)

    def spectrum(self, precoders: Planes, out: Planes | None = None) -> Planes:
        """Subbands to taps."""
        return _transform(self.synthesis.T, precoders, out)

    def precoders(self, spectrum: Planes, out: Planes | None = None) -> Planes:
        """Taps to subbands."""
        return _transform(self.synthesis, spectrum, out)

    def forward(
        self, targets: Planes, starts: Planes, rounds: int
    ) -> tuple[Planes, Float[Tensor, "*batch"]]:
        """What `step` returns after some rounds, each of which picks the coefficients afresh.

        It overwrites `starts`: fresh memory for each step would cost as much as the arithmetic.
        """
        precoders = starts.contiguous()
        spare = torch.empty_like(precoders)
        for turn in range(rounds * STEPS_PER_SUPPORT):
            spectrum = self.spectrum(precoders, spare)
            if turn % STEPS_PER_SUPPORT == 0:
                support = self._support(squared(spectrum))
            spare = self.precoders(spectrum.mul_(support), precoders)
            precoders, score = step(targets, spare, spectrum)
        return precoders, score

    def _support(self, powers: Tensor) -> Tensor:
        """1 at the strongest coefficients of the strongest taps.

        The threshold comes from bisection, which is several times faster than `topk` on rows
        this short. It may keep a coefficient too few, which is enough to rank the starts.
        """
        energy = powers.sum(1, keepdim=True)
        powers *= energy >= energy.topk(self.taps, 0, sorted=False).values.amin(0)
        threshold, above = powers.amax((0, 1)), torch.empty_like(powers)
        for halving in range(1, HALVINGS + 1):
            lower = threshold * 2 ** (-OCTAVES / 2**halving)
            count = torch.ge(powers, lower, out=above).sum((0, 1))
            threshold = torch.where(count <= self.limit, lower, threshold)
        return torch.ge(powers, threshold, out=above)


def _transform(matrix: Tensor, x: Planes, out: Planes | None) -> Planes:
    rows = None if out is None else out.view(len(matrix), -1)
    return torch.mm(matrix, x.reshape(len(matrix), -1), out=rows).view(x.shape)
