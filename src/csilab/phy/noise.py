"""Complex Gaussian noise that is fresh for training, or fixed to each sample for scoring."""

import math
import zlib
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from csilab.phy.linalg import elementwise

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
        size, stop = 2 * math.prod(like.shape[1:]), self.start + len(like)
        parts = []
        for block in range(self.start // BLOCK, math.ceil(stop / BLOCK)):
            first, last = max(self.start - block * BLOCK, 0), min(stop - block * BLOCK, BLOCK)
            source = np.random.PCG64([self.seed, self.split, block, int(stream)])
            parts.append(source.advance(first * size // 2).random_raw((last - first) * size // 2))
        # 24 bits from each half of a word, as NumPy's own float32 uniforms take them.
        bits = torch.from_numpy(np.concatenate(parts).view(np.int32)).to(like.device)
        steps = bits.bitwise_right_shift_(8).bitwise_and_(STEPS - 1).float()
        radius, angle = steps.view(len(like), 2, *like.shape[1:]).unbind(1)
        # Box–Muller, which is vectorized where NumPy's own normals are not.
        radius = elementwise("log", torch.rsub(radius, 1, alpha=1 / STEPS)).neg_().sqrt_()
        angle = angle * (2 * math.pi / STEPS)
        return torch.complex(*(elementwise(wave, angle).mul_(radius) for wave in ("cos", "sin")))
