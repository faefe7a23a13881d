"""A set of channels as batches of whole drops, the same in every pass."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import DataLoader

from csilab.channels.base import Samples, Split
from csilab.console import counted
from csilab.kernels.parallel import map_batches
from csilab.link import FeedbackLink
from csilab.phy.air import Air, Batch
from csilab.phy.drops import dealt
from csilab.phy.linalg import energy, phasor
from csilab.phy.noise import FixedNoise, FreshNoise
from csilab.phy.records import Pair

T = TypeVar("T")
Rows = NDArray[np.int64]

CPU = torch.device("cpu")
CHUNK_ELEMENTS = {"cpu": 2**18, "cuda": 2**21}
"""Channel elements scored at once: what fits a CPU's cache, or keeps a GPU busy."""

COVARIANCE_ENTRIES = 6_000_000
"""The same for covariances, each of which is far larger than its channel."""

HELD_NOISE_ELEMENTS = 2**23
"""Up to this size, 67 MB, the noise of shuffled samples is drawn at once."""


class Batches:
    """Batches of whole drops, in which each sample has the noise that is fixed to its row.

    `order` lists the rows in the order in which they are dealt into drops. By default that is the
    samples' own order, which must then be random, as that of a split is. `mixed` makes an order
    for any other samples.
    """

    def __init__(
        self, samples: Samples, air: Air, seed: int, split: Split, device: torch.device = CPU
    ) -> None:
        self.samples, self.air, self.device = samples, air, device
        self.order: Rows = np.arange(len(samples))
        self.noise = FixedNoise(seed, int(split))
        self.training = split in (Split.TRAIN, Split.VALIDATION)
        system = air.grid
        drops = CHUNK_ELEMENTS[device.type] // (math.prod(system.sample_shape) * system.users)
        self.batch_size = max(drops, 1) * system.users

    def __len__(self) -> int:
        return math.ceil(len(self.order) / self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        return map(self._sounded, self.rows(), self.pairs())

    @property
    def drops(self) -> Rows:
        """`[drop, user]`: the rows that are served together."""
        return dealt(torch.from_numpy(self.order), self.air.system.users).numpy()

    def mixed(self) -> "Batches":
        """The same samples and noise, in drops that do not follow from the order of the rows.

        Neighbors in a file are often neighbors on a track, whom zero-forcing cannot separate. So
        the samples are sorted by a number that their values give, and then shuffled by the seed.
        """
        mixed, system = copy.copy(self), self.air.grid
        if system.users > 1:
            chirp = phasor(torch.arange(system.antennas) ** 2 % 997.0)
            shares = np.empty(len(self.order), np.float32)
            for rows in self.rows():
                downlink = self.samples.read(rows).downlink
                along = energy((downlink.mT @ chirp.to(downlink.device)).flatten(1), 1)
                shares[rows] = (along / energy(downlink.flatten(1), 1))[:, 0].numpy(force=True)
            mixed.order = np.random.default_rng(self.noise.seed).permutation(shares.argsort())
            if len(shares) * math.prod(system.sample_shape) <= HELD_NOISE_ELEMENTS:
                mixed.noise = self.noise.held(len(shares))
        return mixed

    def sized_for(self, *links: FeedbackLink) -> "Batches":
        """The same samples and noise, in smaller batches on a CPU if a link makes covariances."""
        if self.device.type != "cpu" or not any(link.selector.has_prior for link in links):
            return self
        smaller, system = copy.copy(self), self.air.system
        most = min(COVARIANCE_ENTRIES // (system.elements * system.subbands) ** 2, self.batch_size)
        smaller.batch_size = max(most // system.users, 1) * system.users
        return smaller

    def rows(self) -> list[Rows]:
        """The rows of each batch."""
        return np.split(self.order, range(self.batch_size, len(self.order), self.batch_size))

    def pairs(self) -> Iterator[Pair]:
        """The clean channels of each batch, on the device."""
        return map(self.read, self.rows())

    def map(self, function: Callable[[Batch], T], description: str = "") -> Iterator[T]:
        """`function` of each batch, in order, with no gradients and under a progress bar."""
        read = zip(self.rows(), counted(self.pairs(), len(self.order), description), strict=True)
        return map_batches(lambda each: function(self._sounded(*each)), read, self.device)

    def loader(self, batch_size: int, fresh: bool) -> DataLoader[Any]:
        """These samples as PyTorch's loader. `fresh` gives each epoch a new order and new noise."""
        rows: Any = self.order
        return DataLoader(rows, batch_size, fresh, collate_fn=partial(self._collated, fresh))

    def read(self, rows: Rows) -> Pair:
        return Pair(*(link.to(self.device) for link in self.samples.read(rows) if link is not None))

    def _collated(self, fresh: bool, listed: list[int]) -> Batch:
        return self._sounded(rows := np.array(listed), self.read(rows), fresh)

    def _sounded(self, rows: Rows, pair: Pair, fresh: bool = False) -> Batch:
        noise = FreshNoise() if fresh else self.noise._replace(rows=rows)
        drops = dealt(torch.arange(len(rows), device=self.device), self.air.system.users)
        return self.air.sound(pair, noise, self.training, drops)
