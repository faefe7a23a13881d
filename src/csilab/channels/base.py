"""The two kinds of channel source: simulated and stored."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from csilab.phy.records import Pair
from csilab.phy.system import System


class Split(IntEnum):
    """Independent streams of samples. `FILE` is the one that `csilab-simulate` writes."""

    TRAIN = 0
    VALIDATION = 1
    TEST = 2
    FILE = 3


class Samples(Protocol):
    """Channels that can be read in any order."""

    def __len__(self) -> int: ...

    def read(self, rows: NDArray[np.int64]) -> Pair:
        """The given rows, in the given order, as complex64 on the CPU."""
        ...


def gathered(parts: Iterable[Pair], shape: tuple[int, ...], device: torch.device | str) -> Pair:
    """Consecutive parts in one block of `[link, sample, ...]`, with no second copy."""
    links, start = torch.empty(shape, dtype=torch.complex64, device=device), 0
    for pair in parts:
        for link, values in zip(links, pair, strict=False):
            link[start : start + len(pair.downlink)] = values
        start += len(pair.downlink)
    return Pair(*links)


class Source(ABC):
    """Where channels come from. A constructor takes `system` first."""

    system: System

    has_uplink: bool = True

    has_path_loss: bool = True
    """Whether the channels have an absolute scale, so that the link budget applies."""

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """All that determines the channels, and nothing else, as plain JSON values."""


class Simulator(Source):
    """Draws channels in blocks of a fixed size, so that sample i depends on nothing else."""

    block_size: int = 256

    @abstractmethod
    def draw(self, rng: np.random.Generator, device: torch.device) -> Pair:
        """`block_size` complex64 samples on `device`, with all their randomness from `rng`."""

    def generate(
        self,
        num_samples: int,
        seed: int = 0,
        split: Split = Split.FILE,
        device: torch.device | str = "cpu",
    ) -> Iterator[Pair]:
        """The first `num_samples` of a stream, a few blocks at a time."""
        for block, start in enumerate(range(0, num_samples, self.block_size)):
            rng = np.random.default_rng(np.random.SeedSequence([seed, int(split), block]))
            downlink, uplink = self.draw(rng, torch.device(device))
            keep = num_samples - start
            yield Pair(downlink[:keep], None if uplink is None else uplink[:keep])

    def sample(
        self,
        num_samples: int,
        seed: int = 0,
        split: Split = Split.FILE,
        device: torch.device | str = "cpu",
    ) -> Pair:
        """The samples of `generate`, in memory."""
        shape = (1 + self.has_uplink, num_samples, *self.system.sample_shape)
        return gathered(self.generate(num_samples, seed, split, device), shape, device)


class Stored(Source):
    """A finite set of channels, such as a file."""

    notes: tuple[str, ...] = ()
    """What the user should be told about the reading, such as the count of dropped samples."""

    @abstractmethod
    def whole(self) -> Samples:
        """What evaluation scores: every usable sample, in order."""

    @abstractmethod
    def part(self, split: Split, seed: int) -> Samples:
        """One of three disjoint parts for training. Any prefix of a part is a fair sample of it."""

    def positions(self) -> tuple[NDArray[np.int64], int]:
        """Where each sample of `whole` stands in the input, and the input's sample count."""
        count = len(self.whole())
        return np.arange(count), count
