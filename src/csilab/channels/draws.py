"""Random numbers for several blocks of samples at once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Int
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[np.float64]


class Draws(NamedTuple):
    """Gives one row for each sample. Each block's rows come from that block's own generator.

    A block therefore gets the same numbers whichever blocks are computed beside it, on any device.
    """

    generators: Sequence[np.random.Generator]
    block_size: int
    device: torch.device

    def uniform(self, *shape: int) -> Array:
        """`[sample, *shape]`, uniform in [0, 1)."""
        return np.concatenate([rng.random((self.block_size, *shape)) for rng in self.generators])

    def normal(self, *shape: int) -> Array:
        """`[sample, *shape]`, standard normal."""
        size = (self.block_size, *shape)
        return np.concatenate([rng.standard_normal(size) for rng in self.generators])

    def words(self, *shape: int) -> Int[Tensor, "sample ..."]:
        """Uniform int16 on the device. Rays need thousands a sample, and raw bits cost least."""
        count = self.block_size * math.prod(shape)
        raw = [rng.bit_generator.random_raw(-(-count // 4)) for rng in self.generators]
        blocks = [self.tensor(block.view(np.int16)[:count]) for block in raw]
        return (blocks[0] if len(blocks) == 1 else torch.cat(blocks)).view(-1, *shape)

    def tensor(self, values: NDArray[np.generic]) -> Tensor:
        """An array on the device, with its own dtype."""
        return torch.from_numpy(values).to(self.device)
