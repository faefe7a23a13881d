"""Each point's best codeword: the search of beam codebooks and of K-means.

It is faster because each block of scores is one real matrix product that stays in a CPU's cache,
and because pooling finds a maximum with vector instructions, which `max` does not use.
"""

from collections.abc import Callable

import torch
from jaxtyping import Complex, Float, Int
from torch import Tensor
from torch.nn.functional import max_pool2d, pad

Vectors = Complex[Tensor, "point row dimension"]
Words = Complex[Tensor, "word dimension"]
Found = tuple[Float[Tensor, " point"], Int[Tensor, " point"]]

BLOCK_SCORES = {"cpu": 2**19, "gpu": 2**26}
"""A GPU wants few, large blocks."""


def as_real(x: Tensor) -> Tensor:
    """Complex vectors with their real and imaginary parts interleaved along the last axis."""
    return torch.view_as_real(x.resolve_conj()).flatten(-2)


def largest_gain_reference(vectors: Vectors, words: Words) -> Found:
    y = vectors @ words.mH
    return (y.real**2 + y.imag**2).sum(1).max(1)


def largest_gain(vectors: Vectors, words: Words) -> Found:
    """The largest Σ_r |x_rᴴt|² over the words t, for each point's rows x_r, and its word."""
    table = as_real(torch.cat([words, 1j * words]))

    def gains(block: Vectors) -> Tensor:
        real, imaginary = (table @ as_real(block).transpose(0, 1).flatten(0, 1).T).chunk(2)
        by_row = real.square_().addcmul_(imaginary, imaginary)
        return by_row if block.shape[1] == 1 else by_row.unflatten(1, block.shape[1::-1]).sum(1)

    return _best_in_blocks(gains, vectors, words)


def least_distance_reference(vectors: Vectors, words: Words) -> Found:
    return torch.cdist(as_real(vectors[:, 0]), as_real(words)).square().min(1)


def least_distance(vectors: Vectors, words: Words) -> Found:
    """The least ‖x − t‖² over the words t, for each point's first row x, and its word."""
    table = torch.cat([2 * as_real(words), -as_real(words).square().sum(1, keepdim=True)], 1)
    scores, index = _best_in_blocks(
        lambda block: table @ pad(as_real(block[:, 0]), (0, 1), value=1.0).T, vectors, words
    )
    return (as_real(vectors[:, 0]).norm(dim=1).square() - scores).clamp_min(0), index


def _best_in_blocks(scores: Callable[[Vectors], Tensor], vectors: Vectors, words: Words) -> Found:
    """The maximum of each column of `scores`, which is `[word, point]`."""
    budget = BLOCK_SCORES["cpu" if vectors.is_cpu else "gpu"]
    step = max(32, budget // (max(words.shape) * vectors.shape[1]))
    best = vectors.real.new_empty(len(vectors))
    index = torch.empty_like(best, dtype=torch.int64)
    for start in range(0, len(vectors), step):
        block = slice(start, start + step)
        image = scores(vectors[block]).reshape(1, len(words), 1, -1).permute(0, 3, 1, 2)
        found = max_pool2d(image, (len(words), 1), return_indices=True)
        best[block], index[block] = (each.flatten() for each in found)
    return best, index
