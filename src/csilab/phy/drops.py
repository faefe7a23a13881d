"""Drops: which users the base station serves together."""

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Complex, Int
from torch import Tensor

from csilab.phy.linalg import lookup
from csilab.phy.records import Estimate

Drops = Int[Tensor, "drop user"]
"""Each row lists the samples of one drop. A sample that no row lists is served in no drop."""


def dealt(order: Int[Tensor, " sample"], users: int) -> Drops:
    """Deal out samples, which must stand in a random order, into as many whole drops as fit."""
    return order[: len(order) // users * users].view(-1, users)


def random_drops(samples: int, users: int, device: torch.device) -> Drops:
    """Drops for samples whose order may mean something, such as the points of a track."""
    return dealt(torch.from_numpy(np.random.default_rng(0).permutation(samples)), users).to(device)


def streams(layers: Estimate, drops: Drops) -> Complex[Tensor, "drop subband stream antenna"]:
    """All layers of each drop's users, user by user, in float64."""
    rows = rearrange(lookup(layers, drops), "drop user layer a m -> drop m (user layer) a")
    return rows.to(torch.complex128, memory_format=torch.contiguous_format)
