"""Complex Gaussian noise that is fresh for training, or fixed to each sample for scoring."""

import math
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from csilab.phy.linalg import phasor

BLOCK = 128


class Stream(IntEnum):
    """Starts at 1, since NumPy pads a seed with zeros and the channels use the shorter one."""

    UPLINK = 1
    SNR = 2
    PILOTS = 3
    TARGET = 4
    TIMING = 5


class Noise(Protocol):
    def normal(self, stream: Stream, like: Tensor) -> Tensor:
        """CN(0, 1) values with the shape and device of `like`, whose first axis is the sample."""
        ...


class FreshNoise:
    """New values on every call, from torch's generator, which checkpoints save."""

    def normal(self, stream: Stream, like: Tensor) -> Tensor:
        return torch.randn(like.shape, dtype=torch.complex64, device=like.device)


class FixedNoise(NamedTuple):
    """The noise of samples `start`, `start + 1`, ...: the same on any device, in any batch."""

    seed: int = 0
    split: int = 0
    start: int = 0

    def normal(self, stream: Stream, like: Tensor) -> Tensor:
        first, offset = divmod(self.start, BLOCK)
        blocks = math.ceil((offset + len(like)) / BLOCK)
        values = np.empty((blocks, BLOCK, 2, *like.shape[1:]), np.float32)
        for block, out in enumerate(values, first):
            key = np.random.SeedSequence([self.seed, self.split, block, int(stream)])
            np.random.default_rng(key).random(dtype=np.float32, out=out)
        uniform = torch.from_numpy(values).flatten(0, 1)[offset : offset + len(like)]
        # Box–Muller, which is vectorized where NumPy's own normals are not.
        radius, turns = uniform.to(like.device).unbind(1)
        return (1 - radius).log_().neg_().sqrt_() * phasor(2 * math.pi * turns)
