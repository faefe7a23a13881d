"""The largest few of many values, by which rotations and ports are ranked.

On a CPU it is faster because NumPy sorts with vector instructions, which `torch.topk` does not use,
and because a bound rules out most rotations before any sort.
"""

import numpy as np
import torch
from jaxtyping import Float, Int
from numpy.typing import NDArray
from torch import Tensor

Pools = Float[Tensor, "sample pool row candidate column"]
"""Each candidate's values in each pool. Rows and columns only say where they lie in memory."""

CACHED = 2**19
"""Values whose copy stays in a CPU's cache."""

NOT_DENORMAL = 2.0**-1000
"""Stands in for zero, which with an index would be a number that a CPU may flush to zero."""

ROUNDING = 1e-5
"""A bound's error in float32, over the size of the sums that it is the difference of."""

TIE = 1e-6
"""The relative difference that rounding makes between equal sums."""


def top_indices_reference(values: Tensor, count: int) -> Tensor:
    return values.topk(count).indices


def top_indices(values: Float[Tensor, "*batch value"], count: int) -> Int[Tensor, "*batch count"]:
    """Where the `count` largest values are, the largest first."""
    if not values.is_cpu:
        return top_indices_reference(values, count)
    # A finite float32 leaves 29 bits of a float64 empty. They carry its index through the sort.
    negated = values.detach().float().nan_to_num().neg_().double().add_(NOT_DENORMAL)
    keys = negated.contiguous().view(torch.int64)
    keys |= torch.arange(values.shape[-1])
    keys.view(torch.float64).numpy().sort()
    return keys[..., :count] & (2**29 - 1)


def best_candidate_reference(pools: Pools, count: int) -> Int[Tensor, " sample"]:
    return _first_best(pools.movedim(3, 1).flatten(3).topk(count, sorted=False).values.sum((2, 3)))


def best_candidate(pools: Pools, count: int) -> Int[Tensor, " sample"]:
    """The candidate whose `count` largest values of each pool have the largest sum.

    Among those that tie but for rounding, as all do when every port is taken, it is the first.
    """
    if not pools.is_cpu:
        return best_candidate_reference(pools, count)
    return _first_best(_totals_near_the_best(pools.detach(), count))


def _first_best(totals: Float[Tensor, "sample candidate"]) -> Int[Tensor, " sample"]:
    return (totals >= _tie_level(totals.amax(1))).byte().argmax(1)


def _tie_level(best: Float[Tensor, " sample"]) -> Float[Tensor, "sample 1"]:
    return (best - TIE * best.abs())[:, None]


def _totals_near_the_best(pools: Pools, count: int) -> Float[Tensor, "sample candidate"]:
    """For any t, the largest P values sum to at most P·t + Σ max(x − t, 0), and to exactly that
    where t is the Pth largest. With one candidate's t, this rules out nearly all the others,
    which get −∞."""
    values, samples = pools.numpy(), np.arange(len(pools))
    size = pools.shape[2] * pools.shape[4]

    def largest(sample: NDArray[np.intp], candidate: NDArray[np.intp] | int) -> Tensor:
        chosen = values[sample, :, :, candidate].reshape(-1, pools.shape[1], size)
        chosen.sort()
        return torch.from_numpy(chosen[..., -count:])

    levels = largest(samples, 0)[..., 0]
    step = max(CACHED // pools[0].numel(), 1)
    blocks = zip(pools.split(step), levels[..., None, None, None].split(step), strict=True)
    raised = torch.cat([torch.maximum(*block).flatten(1, 2).sum(1) for block in blocks]).sum(2)
    excess = (size - count) * levels.sum(1, keepdim=True)
    bounds = raised - excess + ROUNDING * (raised.abs() + excess.abs())
    favorite = bounds.argmax(1).numpy()
    totals = torch.full_like(bounds, -torch.inf)
    totals[samples, favorite] = reached = largest(samples, favorite).sum((1, 2))
    # Negated, so that a bound made of infinite values rules nothing out.
    rivals = ~(bounds < _tie_level(reached)).numpy()
    rivals[samples, favorite] = False
    totals[rivals] = largest(*rivals.nonzero()).sum((1, 2))
    return totals
