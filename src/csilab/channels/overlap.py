"""The one check of whether samples are copies of one another, however rescaled or rounded.

Each sample has a fingerprint of a few numbers, and rounding the sample by 1 % moves it by about
0.01. No fixed tolerance would do: an 8-bit copy lies farther from its original than two users in
line of sight may lie from each other. But copies stand apart, with no other sample at a similar
distance, and chance neighbors do not. So `_tolerance` reads the tolerance from the samples.
"""

import math

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from torch import Tensor

from csilab.channels.base import CHUNK, Samples, in_chunks
from csilab.phy.linalg import divide, phasor, power, unit_norm
from csilab.phy.records import Channel

Fingerprints = Float[Tensor, "sample 24"]
WIDTH = 24
BEAMS, CHIRPS, ROUNDING = slice(0, 17), slice(17, 23), 23
"""The columns that `_beam_powers`, `_chirps` and `_rounding` fill."""

CHIRP_RATES = (2**0.5, 3**0.5, 5**0.5)
SAME = 1e-6
"""Above float32's rounding of a fingerprint. Samples this close are copies in any company."""

FARTHEST = 0.06
"""The largest tolerance. It holds an 8-bit copy whose peak is far above its mean."""

GAP, NEIGHBORS = 3.0, 6
"""Copies stand apart if the next sample is `GAP` times as far. So many neighbors are looked at."""

LUCKY_VOTES = 8
"""The lead that chance may give to the samples that stand apart."""

REACH = 2.2
"""A rounded copy lies within this many times its relative error from its original."""

TELLING_SHARE = 0.05
"""If this share of the rounded samples are plainly copies, the coarser ones are suspects."""

MOST_VOTERS = 10_000

Points = NDArray[np.float32]
Distances = NDArray[np.float64]
Links = NDArray[np.int64]
"""`[2, link]`: the places of a sample and of its copy."""


def fingerprints(samples: Samples) -> Fingerprints:
    """A fingerprint of each sample's downlink. A checkpoint can keep them in place of its data."""
    found = torch.empty(len(samples), WIDTH)
    for rows, (downlink, _) in zip(found.split(CHUNK), in_chunks(samples), strict=False):
        wide = downlink.to("cpu", torch.complex128)
        rows[:] = torch.cat([_beam_powers(wide), _chirps(wide), _rounding(wide)], 1)
    return found


def from_version_1(stored: Tensor) -> Fingerprints:
    """The fingerprints of a checkpoint of format version 1, which holds the chirps alone."""
    prints = torch.full((len(stored), WIDTH), math.nan)
    prints[:, CHIRPS], prints[:, ROUNDING] = stored / math.sqrt(len(CHIRP_RATES)), 0
    return prints


def among(prints: Fingerprints, known: Fingerprints) -> NDArray[np.bool_]:
    """Which of `prints` belong to a copy of a sample in `known`."""
    ours, places = np.unique(prints.numpy(), axis=0, return_inverse=True)
    found, old = np.zeros(len(ours), bool), known[:, 0].isnan()
    for columns, some in ((BEAMS, known[~old]), (CHIRPS, known[old])):
        if not len(some):
            continue
        theirs = np.unique(some.nan_to_num().numpy(), axis=0)
        found[_copies(ours, theirs, columns)[0]] = True
        # Only the rounded one of two samples knows how far to look for the other.
        found[_copies(theirs[theirs[:, ROUNDING] > 0], ours, columns)[1]] = True
    return found[places.ravel()]


def originals(prints: Fingerprints) -> NDArray[np.int64]:
    """For each sample, the place of the first sample that it is a copy of, or else its own."""
    distinct, places = np.unique(prints.numpy(), axis=0, return_inverse=True)
    links = _copies(distinct, distinct, BEAMS)
    graph = coo_array((np.ones(links.shape[1]), links), shape=(len(distinct),) * 2)
    groups = connected_components(graph, directed=False)[1][places.ravel()]
    return np.unique(groups, return_index=True)[1][groups]


def _beam_powers(downlink: Channel) -> Float[Tensor, "sample 17"]:
    """Σ|h·w|² over UE antennas and subbands, for random beams w and subbands of unit norm.

    No complex factor on a subband changes it, nor does the order of the UE's antennas.
    """
    if downlink.shape[2] == 1:
        downlink = downlink.mT  # A lone antenna has no direction, but its band has a shape.
    _, _, antennas, subbands = downlink.shape
    # NumPy promises that this generator's numbers never change, and checkpoints rely on them.
    normal = np.random.RandomState(0).standard_normal((subbands, antennas, BEAMS.stop, 2))
    beams = torch.view_as_complex(torch.from_numpy(normal)) / math.sqrt(2)
    gains = power(torch.einsum("sraf,fak->sfrk", downlink, beams)).sum(2)
    shares = divide(gains, power(downlink).sum((1, 2))[..., None])
    return (shares - 1).sum(1) / math.sqrt(2 * subbands * BEAMS.stop)


def _chirps(downlink: Channel) -> Float[Tensor, "sample 6"]:
    """The first UE antenna's channel, at unit norm, projected on three chirps."""
    vectors = unit_norm(downlink[:, 0].flatten(1), 1)
    rates = torch.tensor(CHIRP_RATES, dtype=torch.float64)
    chirps = phasor(2 * math.pi * rates * torch.arange(vectors.shape[1])[:, None] ** 2)
    return torch.view_as_real(vectors @ chirps).flatten(1) / math.sqrt(len(rates))


def _rounding(downlink: Channel) -> Float[Tensor, "sample 1"]:
    """The relative error of a sample whose values are whole multiples of one step, and else 0."""
    sizes = np.abs(torch.view_as_real(downlink).flatten(1).numpy())
    steps = sizes / sizes.min(1, where=sizes > 0, initial=np.inf, keepdims=True)
    on_grid = (np.abs(steps - steps.round()) < 0.01).all(1)
    # Rounding leaves a uniform error, whose power is a twelfth of the step's square.
    error = np.maximum(12 * np.square(steps).mean(1), 1) ** -0.5
    return torch.from_numpy(np.where(on_grid, error, 0))[:, None]


def _copies(ours: Points, theirs: Points, columns: slice) -> Links:
    """The links from each of `ours` to its copies in `theirs`. Neither repeats a point."""
    if not len(ours):
        return np.empty((2, 0), np.int64)
    tree, first = KDTree(theirs[:, columns]), 1 + (ours is theirs)

    def search(
        rows: NDArray[np.int64], count: int, bound: float
    ) -> tuple[Distances, NDArray[np.int64]]:
        # With `eps` it may overlook a neighbor near the bound, and is many times faster.
        ranks, threads = range(first, first + count), torch.get_num_threads()
        points = ours[rows, columns]
        return tree.query(points, ranks, eps=2, distance_upper_bound=bound, workers=threads)

    distances, places = search(np.arange(len(ours)), NEIGHBORS, FARTHEST)
    # Looking across the gap is slow, so in a large set each voter stands for `step` of its kind.
    may_vote = (distances[:, 0] > SAME) & (REACH * ours[:, ROUNDING] <= FARTHEST)
    votes = []
    for kind in (np.isfinite(distances[:, 0]), np.isinf(distances[:, 0])):
        rows = np.flatnonzero(may_vote & kind)
        step = 1 + len(rows) // MOST_VOTERS
        votes.append(search(rows[::step], NEIGHBORS, GAP * FARTHEST)[0].repeat(step, 0))
    close = distances <= _tolerance(np.vstack(votes))
    links = np.stack([close.nonzero()[0], places[close]])

    # Rounding can leave so little of a weak sample that it no longer stands apart. It is judged
    # by its company, and by whether its own rounding explains the way to its nearest neighbor.
    rounded, inexact = ours[:, ROUNDING] > 0, close[:, 0] & (distances[:, 0] > SAME)
    if inexact[rounded].sum() <= TELLING_SHARE * rounded.sum():
        return links
    rows = np.flatnonzero(rounded & ~close[:, 0])
    distances, places = search(rows, 1, math.inf)
    explained = distances[:, 0] <= REACH * ours[rows, ROUNDING]
    return np.hstack([links, [rows[explained], places[explained, 0]]])


def _tolerance(distances: Distances) -> float:
    """The distance up to which neighbors are copies, from `[sample, neighbor]`, nearest first.

    Each radius is put to a vote. A sample is for it if it has neighbors inside and none in the gap
    around it, and against it if it has them in the gap alone. The gap is the larger space, so
    independent samples vote every radius down.
    """
    distances = distances[np.isfinite(distances[:, 0])]
    radii = np.geomspace(SAME, FARTHEST, 48)
    apart, against = np.zeros((2, len(radii)))
    for i, radius in enumerate(radii):
        inside, near = ((distances <= r).sum(1) for r in (radius, GAP * radius))
        voters = (near > 0) & (near < NEIGHBORS)
        apart[i], against[i] = (voters & (inside == near)).sum(), (voters & (inside == 0)).sum()
    # Copies that are rounded unevenly vote against one another, but nearly all stand apart.
    if apart[-1] > max(LUCKY_VOTES, 0.95 * np.count_nonzero(inside)):
        return FARTHEST
    lead = apart - 3 * against
    best = lead.argmax()
    # Luck plays a part only as far as there are chance neighbors at all.
    return radii[best] if lead[best] > min(LUCKY_VOTES, against[best:].max()) else SAME
