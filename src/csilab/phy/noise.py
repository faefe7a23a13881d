"""Complex Gaussian noise that is fresh for training, or fixed to each sample for scoring."""

import math
import zlib
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

BLOCK = 128
STEPS = 2**24


def derived_seed(seed: int, name: str, *numbers: int) -> int:
    """A seed for one purpose, which does not depend on what ran before it."""
    key = np.random.SeedSequence([seed, zlib.crc32(name.encode()), *numbers])
    return int(key.generate_state(1)[0])


class Stream(IntEnum):
    """Starts at 1, since NumPy pads a seed with zeros and the channels use the shorter one."""

    UPLINK = 1
    SNR = 2
    PILOTS = 3
    TARGET = 4
    TIMING = 5
    UPLINK_TIMING = 6
    CALIBRATION = 7


class Noise(Protocol):
    def normal(self, stream: Stream, like: Tensor) -> Tensor:
        """CN(0, 1) values with the shape and device of `like`, whose first axis is the sample."""
        ...


class FreshNoise:
    """New values on every call, from torch's generator, which checkpoints save."""

    def normal(self, stream: Stream, like: Tensor) -> Tensor:
        return torch.randn(like.shape, dtype=torch.complex64, device=like.device)


class FixedNoise(NamedTuple):
    """Noise that is fixed to each sample's number: the same on any device, and in any batch.

    `rows` numbers the samples of the batch. By default they are `start`, `start + 1` and so on.
    """

    seed: int = 0
    split: int = 0
    start: int = 0
    rows: NDArray[np.int64] | None = None
    table: Callable[[Stream, int], NDArray[np.uint64]] | None = None

    def held(self, count: int) -> "FixedNoise":
        """The same noise, drawn once for `count` samples. Scattered rows are slow to draw."""
        return self._replace(table=cache(lambda stream, size: self._words(stream, count, size)))

    def _words(self, stream: Stream, count: int, size: int) -> NDArray[np.uint64]:
        """`size` random words for each sample. Each block of samples has a generator of its own."""
        rows = self.start + np.arange(count) if self.rows is None else self.rows[:count]
        if self.table is not None:
            return self.table(stream, size)[rows]
        order, words = rows.argsort(), np.empty((count, size), np.uint64)
        rows = rows[order]
        # Each run of consecutive rows within a block is one draw.
        firsts = np.flatnonzero((np.diff(rows, prepend=-2) != 1) | (rows % BLOCK == 0)).tolist()
        block = reached = -1
        for (first, stop), row in zip(
            pairwise([*firsts, count]), rows[firsts].tolist(), strict=True
        ):
            if row // BLOCK != block:
                block, reached = row // BLOCK, row - row % BLOCK
                source = np.random.PCG64([self.seed, self.split, block, int(stream)])
            source.advance((row - reached) * size)
            words[order[first:stop]] = source.random_raw((stop - first, size))
            reached = row + stop - first
        return words

    def normal(self, stream: Stream, like: Tensor) -> Tensor:
        words = self._words(stream, len(like), math.prod(like.shape[1:]))
        # 24 bits from each half of a word, as NumPy's own float32 uniforms take them.
        bits = torch.from_numpy(words.view(np.int32)).to(like.device)
        uniform = bits.bitwise_right_shift_(8).bitwise_and_(STEPS - 1).float().div_(STEPS)
        u, v = uniform.view(len(like), 2, *like.shape[1:]).unbind(1)
        # Box–Muller, which is vectorized where NumPy's own normals are not.
        radius, angle = (-(1 - u).log()).sqrt(), 2 * math.pi * v
        return torch.complex(radius * angle.cos(), radius * angle.sin())
