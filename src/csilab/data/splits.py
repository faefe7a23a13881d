"""Noisy-uplink, perfect-downlink batches from a simulator or a file."""

import gc
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from csilab.channels.base import Samples, Simulator, Source, Split, Stored, gathered
from csilab.data.batches import CPU, Batches
from csilab.data.cache import CachedSamples
from csilab.errors import InputError, check_integer
from csilab.phy.air import Air
from csilab.phy.records import Pair
from csilab.storage import require_memory


@dataclass(frozen=True)
class Sizes:
    """The `data` group. For a file, the sizes only cap its parts."""

    train_samples: int = 61_440
    val_samples: int = 2_560
    test_samples: int = 5_120
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("train_samples", "val_samples", "test_samples"):
            check_integer(f"data.{name}", getattr(self, name))
        check_integer("data.seed", self.seed, low=0, high=2**32 - 1)

    def of(self, split: Split) -> int:
        return (self.train_samples, self.val_samples, self.test_samples)[split]


class Prefix:
    """The first samples of a set."""

    def __init__(self, samples: Samples, limit: int) -> None:
        self.samples, self.limit = samples, limit

    def __len__(self) -> int:
        return min(len(self.samples), self.limit)

    def read(self, rows: NDArray[np.int64]) -> Pair:
        return self.samples.read(rows)


class ChannelData:
    """The three splits of a source. They never overlap, and each is made when first used."""

    def __init__(
        self, source: Source, air: Air, sizes: Sizes, cache: Path, device: torch.device = CPU
    ) -> None:
        self.source, self.air, self.sizes, self.cache = source, air, sizes, cache
        self.device = device
        self._resident: Pair | None = None

    def samples(self, split: Split, limit: int | None = None) -> Samples:
        """A split, or its first `limit` samples."""
        source, sizes = self.source, self.sizes
        count = min(sizes.of(split), limit or sizes.of(split))
        if isinstance(source, Simulator):
            return CachedSamples(source, count, sizes.seed, split, self.cache, self.device)
        assert isinstance(source, Stored)
        part = Prefix(source.part(split, sizes.seed), count)
        if not len(part):
            raise InputError(f"the channels are too few to fill a {split.name.lower()} part")
        return part

    def batches(self, split: Split, limit: int | None = None) -> Batches:
        return Batches(self.samples(split, limit), self.air, self.sizes.seed, split, self.device)

    def whole(self) -> Batches:
        """Every sample of a stored source."""
        assert isinstance(self.source, Stored)
        return Batches(self.source.whole(), self.air, self.sizes.seed, Split.FILE, self.device)

    def check_room(self) -> None:
        """Refuse a training split that cannot be held in memory."""
        count, system = len(self.samples(Split.TRAIN)), self.source.system
        size = 8 * count * (1 + self.source.has_uplink) * math.prod(system.sample_shape)
        require_memory(size, f"training on data.train_samples={count}")

    def check_batches(self, processes: int) -> None:
        """Refuse a training split that cannot give each process a batch to normalize over."""
        if (count := len(self.samples(Split.TRAIN))) < 2 * processes:
            raise InputError(f"data.train_samples={count} is too few to train a network")

    def release(self) -> None:
        """Free the training split. Lightning's objects form cycles, which would keep it."""
        self._resident = None
        gc.collect()

    def resident(self) -> Pair:
        """The training split, which stays on the device."""
        if self._resident is None:
            train = self.batches(Split.TRAIN)
            shape = (1 + self.source.has_uplink, len(train.samples), *self.air.system.sample_shape)
            self._resident = gathered(train.pairs(), shape, self.device)
        return self._resident

    def __getstate__(self) -> dict[str, object]:
        # Each process of a distributed run loads the split onto its own device.
        return self.__dict__ | {"_resident": None}
