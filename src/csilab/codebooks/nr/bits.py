"""Batches of bit strings, and whole numbers of any width written into them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Int, UInt8
from torch import Tensor

from csilab.errors import InputError

Numbers = Int[Tensor, "sample field"]


class Bits(NamedTuple):
    """One bit string for each sample, first bit first. Past its `length` a row holds zeros."""

    values: UInt8[Tensor, "sample bit"]
    length: Int[Tensor, " sample"]

    def strings(self) -> list[str]:
        """Each sample's bits as text, such as `"0110"`."""
        rows = (self.values + ord("0")).cpu().numpy()
        return [
            row[:n].tobytes().decode() for row, n in zip(rows, self.length.tolist(), strict=True)
        ]

    @classmethod
    def from_strings(cls, strings: Sequence[str]) -> "Bits":
        """The inverse of `strings`, on the CPU."""
        if isinstance(strings, str) or not strings or set("".join(strings)) - {"0", "1"}:
            raise InputError("bit strings must be a list of texts that hold only 0 and 1")
        lengths = [len(string) for string in strings]
        longest = max(lengths)
        text = "".join(string.ljust(longest, "0") for string in strings).encode()
        values = np.frombuffer(text, np.uint8).reshape(len(strings), longest) - ord("0")
        return cls(torch.from_numpy(values), torch.tensor(lengths))


def width(choices: int) -> int:
    """⌈log2 choices⌉."""
    return (choices - 1).bit_length()


def write(numbers: Numbers, widths: Numbers) -> Bits:
    """Each row's numbers one after another, with the most significant bit of each first."""
    require((numbers >> widths == 0) | (widths == 0), "has an index too large for its field")
    ends = widths.cumsum(1)
    length = ends[:, -1]
    position = torch.arange(int(length.max()), device=ends.device).repeat(len(ends), 1)
    field = torch.searchsorted(ends, position, right=True).clamp_max(ends.shape[1] - 1)
    shift = ends.gather(1, field) - 1 - position
    values = (numbers.gather(1, field) >> shift.clamp_min(0)) & (shift >= 0)
    return Bits(values.to(torch.uint8), length)


def read(bits: Bits, widths: Numbers) -> Numbers:
    """The numbers at the start of each string. A field of no width reads as 0."""
    ends = widths.cumsum(1)
    require(ends[:, -1] <= bits.length, "is too short")
    position = torch.arange(bits.values.shape[1], device=ends.device).repeat(len(ends), 1)
    field = torch.searchsorted(ends, position, right=True).clamp_max(ends.shape[1] - 1)
    shift = ends.gather(1, field) - 1 - position
    weighted = (bits.values.long() & (shift >= 0)) << shift.clamp_min(0)
    return torch.zeros_like(ends).scatter_add_(1, field, weighted)


def read_all(bits: Bits, widths: Numbers) -> Numbers:
    """As `read`, for strings that must end with the last field."""
    require(widths.sum(1) >= bits.length, "is too long")
    return read(bits, widths)


def require(valid: Bool[Tensor, "sample ..."], fault: str) -> None:
    """Refuse the first report that is not valid throughout."""
    if not valid.all():
        raise InputError(f"report {int((~valid).nonzero()[0, 0])} {fault}")
