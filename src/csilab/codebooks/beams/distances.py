"""The two distances of K-means: each one's nearest-neighbor rule and centroid condition."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import torch
from jaxtyping import Bool, Complex, Float, Int
from torch import Tensor
from torch.nn.functional import max_pool2d

from csilab.phy.linalg import divide, power, unit_norm

Vectors = Complex[Tensor, "point row dimension"]
Words = Complex[Tensor, "word dimension"]
Index = Int[Tensor, " point"]
Values = Float[Tensor, " point"]

# A CPU wants one block's scores to stay in its cache, and a GPU wants few, large kernels.
CPU_BLOCK_SCORES = 2**19
GPU_BLOCK_SCORES = 2**26


class Points(NamedTuple):
    """What is clustered. A point has one row for each layer of its channel, strongest first."""

    vectors: Vectors
    weights: Values

    @property
    def size(self) -> int:
        return len(self.weights)

    def take(self, rows: Tensor | slice) -> "Points":
        return Points(self.vectors[rows], self.weights[rows])

    def thinned(self, size: int) -> "Points":
        """At most `size` of the points, drawn at random."""
        return self if self.size <= size else self.take(torch.randperm(self.size)[:size])


def as_real(x: Tensor) -> Tensor:
    """Complex vectors with their real and imaginary parts interleaved along the last axis."""
    return torch.view_as_real(x.resolve_conj()).flatten(-2)


class Distance(ABC):
    """A squared distance from a point to a word, written as an offset less a score."""

    @abstractmethod
    def table(self, words: Words) -> Tensor:
        """The words in the form that `scores` takes."""

    @abstractmethod
    def scores(self, vectors: Vectors, table: Tensor) -> Float[Tensor, "word point"]:
        """The higher, the nearer."""

    @abstractmethod
    def costs(self, vectors: Vectors, scores: Tensor) -> Tensor:
        """The squared distances that `scores` stand for."""

    @abstractmethod
    def pulls(self, points: Points, words: Words, index: Index) -> Complex[Tensor, "point dim"]:
        """Each point's term in the sum from which `centroids` makes its cluster's word."""

    @abstractmethod
    def centroids(self, sums: Words, mass: Float[Tensor, " word"]) -> Words:
        """The new words, from each cluster's summed pulls and weights."""

    def unused(self, sums: Words, mass: Float[Tensor, " word"]) -> Bool[Tensor, " word"]:
        """The words that serve no point."""
        return mass == 0

    def search(self, vectors: Vectors, words: Words) -> Iterator[tuple[slice, Index, Values]]:
        """Block by block: the points' range, their nearest words and their scores."""
        table = self.table(words)
        budget = CPU_BLOCK_SCORES if vectors.is_cpu else GPU_BLOCK_SCORES
        step = max(32, budget // (max(words.shape) * vectors.shape[1]))
        for start in range(0, max(len(vectors), 1), step):
            block = slice(start, start + step)
            yield block, *_column_maxima(self.scores(vectors[block], table))

    def nearest(self, vectors: Vectors, words: Words) -> tuple[Index, Values]:
        """Each point's nearest word, and its score."""
        _, index, scores = zip(*self.search(vectors, words), strict=True)
        return torch.cat(index), torch.cat(scores)


class Euclidean(Distance):
    """‖x − t‖² for the point's first row x. The centroid is the mean."""

    def table(self, words: Words) -> Tensor:
        return torch.cat([2 * as_real(words), -power(words).sum(1, keepdim=True)], 1)

    def scores(self, vectors: Vectors, table: Tensor) -> Float[Tensor, "word point"]:
        return table @ torch.nn.functional.pad(as_real(vectors[:, 0]), (0, 1), value=1.0).T

    def costs(self, vectors: Vectors, scores: Tensor) -> Tensor:
        return (as_real(vectors[:, 0]).square().sum(1) - scores).clamp_min(0)

    def pulls(self, points: Points, words: Words, index: Index) -> Complex[Tensor, "point dim"]:
        return points.vectors[:, 0] * points.weights[:, None]

    def centroids(self, sums: Words, mass: Float[Tensor, " word"]) -> Words:
        return divide(sums, mass[:, None])


class Chordal(Distance):
    """1 − Σ_r |x_rᴴ t|², for points whose largest singular value is 1 and unit-norm words.

    The score is the normalized gain. The centroid is the leading eigenvector of the cluster's
    covariance R. Each iteration takes one power step t ← R t toward it, which never lowers tᴴ R t
    and needs no R in memory. A cluster lies close to its word, so one step goes most of the way.
    """

    def table(self, words: Words) -> Tensor:
        return as_real(torch.cat([words, 1j * words]))

    def scores(self, vectors: Vectors, table: Tensor) -> Float[Tensor, "word point"]:
        rows = as_real(vectors).transpose(0, 1).flatten(0, 1)
        real, imaginary = (table @ rows.T).chunk(2)
        gains = real.square_().addcmul_(imaginary, imaginary)
        return gains if vectors.shape[1] == 1 else gains.unflatten(1, vectors.shape[1::-1]).sum(1)

    def costs(self, vectors: Vectors, scores: Tensor) -> Tensor:
        return (1 - scores).clamp_min(0)

    def pulls(self, points: Points, words: Words, index: Index) -> Complex[Tensor, "point dim"]:
        assigned = words.conj().resolve_conj().index_select(0, index)
        products = (points.vectors * assigned[:, None]).sum(2).conj() * points.weights[:, None]
        terms = points.vectors * products[..., None]
        return terms[:, 0] if terms.shape[1] == 1 else terms.sum(1)

    def centroids(self, sums: Words, mass: Float[Tensor, " word"]) -> Words:
        return unit_norm(sums, 1)

    def unused(self, sums: Words, mass: Float[Tensor, " word"]) -> Bool[Tensor, " word"]:
        # This includes a word that is orthogonal to all its points.
        return power(sums).sum(1) == 0


EUCLIDEAN = Euclidean()
CHORDAL = Chordal()


def _column_maxima(scores: Float[Tensor, "word point"]) -> tuple[Index, Values]:
    words, points = scores.shape
    if points == 0:
        return scores.new_zeros(0, dtype=torch.int64), scores.new_zeros(0)
    # Channels-last pooling is vectorized on a CPU, and `max(dim)` is not.
    image = scores.reshape(1, words, 1, points).permute(0, 3, 1, 2)
    best, index = max_pool2d(image, (words, 1), return_indices=True)
    return index.flatten(), best.flatten()
