"""From chunks of measurements to the points that K-means clusters, in bounded memory."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from csilab.codebooks.beams.base import matched_rows
from csilab.kernels.nearest import Vectors, as_real
from csilab.phy.linalg import divide, energy, leading_layers
from csilab.phy.records import Channel

MAX_ELEMENTS = 2**26
"""Complex numbers held for fitting: 537 MB, or two million channels of 32 antennas."""


class Gathered(NamedTuple):
    """The rows that are held, and how many usable and all-zero ones were read."""

    rows: Tensor
    usable: int
    zeros: int

    def describe(self, what: str) -> str:
        held = "" if len(self.rows) == self.usable else f"a random {len(self.rows):,} of "
        return f"{held}{self.usable:,} {what}, after dropping {self.zeros:,} that are all zero"


def normalized_layers(channel: Channel) -> Vectors:
    """Each subband's layers over its largest singular value, so Σ_r |x_rᴴ w|² is the gain of w."""
    rows = matched_rows(channel)
    if rows.shape[1] == 1:
        return rows
    layers = leading_layers(rows, min(rows.shape[1:]))
    return divide(layers, energy(layers[:, :1], 2).sqrt())


def nonzero(rows: Tensor) -> Tensor:
    """Which of the complex `rows` are not all zero."""
    return as_real(rows.flatten(1)).abs().amax(1) > 0


def gather(chunks: Iterable[Tensor], max_elements: int = MAX_ELEMENTS) -> Gathered:
    """The chunks' non-zero rows. Past `max_elements`, every row has the same chance to stay."""
    held: list[Tensor] = []
    usable = zeros = elements = 0
    chance = 1.0
    for chunk in chunks:
        keep = nonzero(chunk)
        count = int(keep.sum())
        usable, zeros = usable + count, zeros + len(chunk) - count
        rows = chunk if count == len(chunk) else chunk[keep]
        held.append(rows if chance == 1 else _thin(rows, chance))
        elements += held[-1].numel()
        while elements > max_elements:
            chance *= 0.75
            for position, part in enumerate(held):
                held[position] = _thin(part, 0.75)
            elements = sum(part.numel() for part in held)
    return Gathered(torch.cat(held) if held else torch.empty(0), usable, zeros)


def _thin(rows: Tensor, chance: float) -> Tensor:
    return rows[torch.rand(len(rows)) < chance]
