"""The inner loop of the Rel-16 search, which `codebooks.nr.alignment` explains."""

from collections.abc import Callable

import torch
from jaxtyping import Complex, Float
from torch import Tensor

Vectors = Complex[Tensor, "subband beam *batch"]
"""The batch comes last, where it is long enough for a processor's vector instructions."""

Fit = tuple[Vectors, Float[Tensor, "*batch"]]
Support = Callable[[Tensor], Tensor]
"""From the powers of a spectrum to 1 where a coefficient is kept, and 0 elsewhere."""

STEPS_PER_SUPPORT = 3


def step(targets: Vectors, precoders: Vectors) -> Fit:
    """Precoders nearer to the targets, and the SGCS of the given ones, summed over subbands."""
    norms = precoders.abs().square().sum(1, keepdim=True)
    scales = (targets * precoders.conj()).sum(1, keepdim=True) * _over(norms)
    weights = scales.abs().square()
    sizes = _step_sizes(weights)
    nearer = precoders + sizes * (scales.conj() * targets - weights * precoders)
    return nearer, (weights * norms).sum((0, 1))


def align_reference(
    targets: Vectors, precoders: Vectors, synthesis: Tensor, support: Support, rounds: int
) -> Fit:
    for turn in range(rounds * STEPS_PER_SUPPORT):
        spectrum = torch.tensordot(synthesis.mH, precoders, 1)
        if turn % STEPS_PER_SUPPORT == 0:
            kept = support(spectrum.real.square() + spectrum.imag.square())
        precoders, score = step(targets, torch.tensordot(synthesis, spectrum * kept, 1))
    return precoders, score


def align(
    targets: Vectors, precoders: Vectors, synthesis: Tensor, support: Support, rounds: int
) -> Fit:
    """What `step` returns after some rounds, each of which picks the coefficients afresh.

    `synthesis` takes taps to subbands. It is faster because it keeps the real and the imaginary
    parts in two planes, and works in two buffers that it never replaces.
    """
    goal, now = (torch.stack([each.real, each.imag]) for each in (targets, precoders))
    real, imag, spare = synthesis.real, synthesis.imag, torch.empty_like(now)
    matrix = torch.cat([torch.cat([real, -imag], 1), torch.cat([imag, real], 1)])
    for turn in range(rounds * STEPS_PER_SUPPORT):
        torch.mm(matrix.T, now.view(len(matrix), -1), out=spare.view(len(matrix), -1))
        if turn % STEPS_PER_SUPPORT == 0:
            kept = support(spare[0].square().addcmul_(spare[1], spare[1]))
        torch.mm(matrix, spare.mul_(kept).view(len(matrix), -1), out=now.view(len(matrix), -1))
        norms = torch.mul(now, now, out=spare).sum(2, keepdim=True).sum(0)
        scales = _times_conjugate(goal, now, spare).sum(2, keepdim=True) * _over(norms)
        weights = scales.square().sum(0)
        sizes = _step_sizes(weights)
        _times_conjugate(goal, scales * sizes, spare).addcmul_(now, 1 - weights * sizes)
        now, spare = spare, now
    return torch.complex(*now), (weights * norms).sum((0, 1))


def _step_sizes(weights: Tensor) -> Tensor:
    # Between one step size for the band and one for each subband. Either alone converges slower.
    return 2 * _over(weights + weights.mean(0))


def _over(x: Tensor) -> Tensor:
    return torch.where(x > 0, 1 / x, 0)


def _times_conjugate(x: Tensor, y: Tensor, out: Tensor) -> Tensor:
    torch.mul(x, y[0], out=out)
    out[0].addcmul_(x[1], y[1])
    out[1].addcmul_(x[0], y[1], value=-1)
    return out
