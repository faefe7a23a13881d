"""Disjoint parts of a file for training, validation and test."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

BLOCKS = 50


def divide(
    labels: NDArray[np.uint64], tenths: Sequence[int], seed: int, shuffle: bool
) -> list[NDArray[np.int64]]:
    """The places of each part's samples, in random order. `tenths` are the parts' shares.

    Neighbors in a file are often neighbors on a track or in time, so by default the file is cut
    into `BLOCKS` runs, from a random start, and whole runs are dealt out. With `shuffle` single
    samples are. Samples with equal labels go to one part either way.
    """
    rng = np.random.default_rng(np.random.SeedSequence([seed, len(labels)]))
    _, firsts, copies = np.unique(labels, return_index=True, return_inverse=True)
    count = len(firsts)
    if shuffle:
        order = rng.permutation(count)
    else:
        in_file = np.roll(np.argsort(firsts), rng.integers(count))
        runs = np.split(in_file, np.arange(1, BLOCKS) * count // BLOCKS)
        order = np.concatenate([runs[run] for run in rng.permutation(BLOCKS)])
    sizes = [max(1, count * share // 10) for share in tenths[1:]]
    owners = np.empty(count, np.int8)
    owners[order] = np.repeat(np.arange(len(tenths)), [count - sum(sizes), *sizes])
    return [rng.permutation(np.flatnonzero(owners[copies] == part)) for part in range(len(tenths))]
