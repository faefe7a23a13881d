"""The one Lloyd loop, and its start."""

from typing import NamedTuple

import torch
from torch import Tensor

from csilab.codebooks.beams.distances import Distance, Points
from csilab.kernels.nearest import Words, as_real
from csilab.kernels.rows import lookup

SEED_POINTS_PER_WORD = 8
MIN_SEED_POINTS = 2048
SEED_ROUNDS = 32
SEED_TRIALS = 4
BLOCK_ELEMENTS = 2**18
"""Points are assigned in blocks of this many numbers, which bounds the memory."""


class Clustering(NamedTuple):
    """The words, and the weighted mean squared distance at the start of each iteration."""

    words: Words
    distortion: list[float]


def draw_by_cost(costs: Tensor, count: int) -> Tensor:
    """`count` distinct points, each drawn with a probability in proportion to its cost."""
    # The CPU's generator draws on every device, so one seed gives one start.
    waits = torch.empty(len(costs)).exponential_().to(costs.device)
    return (costs / waits).topk(count).indices


def seed_words(points: Points, count: int, distance: Distance) -> Words:
    """Greedy K-means++ on a subset: of a few far points, keep the one that lowers the cost most.

    Large codebooks add several words in each round, so that the rounds stay few.
    """
    vectors, weights = points.thinned(max(MIN_SEED_POINTS, SEED_POINTS_PER_WORD * count))
    words = vectors[draw_by_cost(weights, 1), 0]
    best = distance.nearest(vectors, words)[0]
    while len(words) < count:
        added = min(-(-count // SEED_ROUNDS), count - len(words))
        trials = min(SEED_TRIALS, len(vectors) // added)
        drawn = draw_by_cost(weights * best, trials * added)
        costs, index = distance.nearest(vectors, vectors[drawn, 0])
        savings = weights.new_zeros(len(drawn))
        savings.index_add_(0, index, weights * (best - costs).clamp_min(0))
        new = vectors[drawn[savings.topk(added).indices], 0]
        best = torch.minimum(best, distance.nearest(vectors, new)[0])
        words = torch.cat([words, new])
    return words


def lloyd(
    points: Points,
    words: Words,
    distance: Distance,
    iterations: int = 100,
    tolerance: float = 1e-4,
) -> Clustering:
    """Alternate the nearest-neighbor rule and the centroid condition, starting from `words`.

    It stops once an iteration has lowered the distortion by no more than `tolerance` of it.
    The word of an empty cluster moves onto a point that is badly served.
    """
    total_weight, step = points.weights.sum(), max(BLOCK_ELEMENTS // points.vectors[0].numel(), 1)
    costs = torch.empty_like(points.weights)
    distortion: list[float] = []
    for _ in range(iterations):
        sums = words.new_zeros(words.shape)
        mass = costs.new_zeros(len(words))
        for start in range(0, points.size, step):
            block = points.take(rows := slice(start, start + step))
            squared, index = distance.nearest(block.vectors, words)
            costs[rows] = block.weights * squared
            as_real(sums).index_add_(0, index, as_real(distance.pulls(block, lookup(words, index))))
            mass.index_add_(0, index, block.weights)
        distortion.append(float(costs.sum(dtype=torch.float64) / total_weight))

        words, empty = distance.centroids(sums, mass)
        if empty.any():
            words[empty] = points.vectors[draw_by_cost(costs, int(empty.sum())), 0]
        if len(distortion) > 1 and distortion[-2] - distortion[-1] <= tolerance * distortion[-2]:
            break
    return Clustering(words, distortion)
