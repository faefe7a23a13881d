"""The two distances of K-means: each one's nearest-neighbor rule and centroid condition."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from jaxtyping import Bool, Complex, Float
from torch import Tensor

from csilab.kernels.nearest import Found, Vectors, Words, largest_gain, least_distance
from csilab.phy.linalg import divide, energy, unit_norm

Update = tuple[Words, Bool[Tensor, " word"]]


class Points(NamedTuple):
    """What is clustered. A point has one row for each layer of its channel, strongest first."""

    vectors: Vectors
    weights: Float[Tensor, " point"]

    @property
    def size(self) -> int:
        return len(self.weights)

    def take(self, rows: Tensor | slice) -> "Points":
        return Points(self.vectors[rows], self.weights[rows])

    def thinned(self, size: int) -> "Points":
        """At most `size` of the points, drawn at random."""
        return self if self.size <= size else self.take(torch.randperm(self.size)[:size])


class Distance(ABC):
    """A squared distance from a point to a word, which is an entry of the codebook."""

    @abstractmethod
    def nearest(self, vectors: Vectors, words: Words) -> Found:
        """Each point's squared distance to its nearest word, and that word's index."""

    @abstractmethod
    def pulls(self, points: Points, assigned: Words) -> Complex[Tensor, "point dimension"]:
        """Each point's term in the sum from which `centroids` makes its cluster's word."""

    @abstractmethod
    def centroids(self, sums: Words, mass: Float[Tensor, " word"]) -> Update:
        """The new words, from each cluster's summed pulls and weights, and which serve no point."""


class Euclidean(Distance):
    """‖x − t‖² for the point's first row x. The centroid is the mean."""

    def nearest(self, vectors: Vectors, words: Words) -> Found:
        return least_distance(vectors, words)

    def pulls(self, points: Points, assigned: Words) -> Complex[Tensor, "point dimension"]:
        return points.vectors[:, 0] * points.weights[:, None]

    def centroids(self, sums: Words, mass: Float[Tensor, " word"]) -> Update:
        return divide(sums, mass[:, None]), mass == 0


class Chordal(Distance):
    """1 − Σ_r |x_rᴴ t|², for points whose largest singular value is 1 and unit-norm words.

    The sum is the normalized gain. The centroid is the leading eigenvector of the cluster's
    covariance R. Each iteration takes one power step t ← R t toward it, which never lowers tᴴ R t
    and needs no R in memory. A cluster lies close to its word, so one step goes most of the way.
    """

    def nearest(self, vectors: Vectors, words: Words) -> Found:
        gains, index = largest_gain(vectors, words)
        return (1 - gains).clamp_min(0), index

    def pulls(self, points: Points, assigned: Words) -> Complex[Tensor, "point dimension"]:
        products = torch.linalg.vecdot(points.vectors, assigned[:, None]) * points.weights[:, None]
        return (points.vectors * products[..., None]).sum(1)

    def centroids(self, sums: Words, mass: Float[Tensor, " word"]) -> Update:
        # A word that is orthogonal to all its points serves none either.
        return unit_norm(sums, 1), energy(sums, 1)[:, 0] == 0


EUCLIDEAN = Euclidean()
CHORDAL = Chordal()
