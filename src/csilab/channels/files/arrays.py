"""Arrays whose samples can be read a few at a time, wherever they are kept."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import IO, Any, Protocol

import h5py
import numpy as np
from numpy.typing import NDArray

from csilab.errors import InputError

BLOCK_BYTES, MAPPED_BYTES = 8 << 20, 64 << 20


class Array(Protocol):
    """A numeric array, with its axes in the order that the user's own tool shows."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def take(self, indices: NDArray[np.int64], axis: int) -> NDArray[Any]:
        """The entries at `indices`, which ascend strictly, along `axis`."""
        ...


def _at(indices: NDArray[np.int64], axis: int) -> tuple[Any, ...]:
    """An index for ascending entries. A run becomes a slice, which needs no gather."""
    first, last = int(indices[0]), int(indices[-1])
    entries = slice(first, last + 1) if last - first + 1 == len(indices) else indices
    return (*[slice(None)] * axis, entries)


@dataclass(frozen=True)
class Loaded:
    """An array in memory."""

    values: NDArray[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def take(self, indices: NDArray[np.int64], axis: int) -> NDArray[Any]:
        return np.atleast_1d(self.values)[_at(indices, axis)]


@dataclass(frozen=True)
class Mapped:
    """A contiguous array in a file.

    Every page touched through a memory map stays resident until the map closes, so the file is
    mapped afresh for each `MAPPED_BYTES` of it.
    """

    file: Path | IO[bytes]
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fortran_order: bool = False

    def take(self, indices: NDArray[np.int64], axis: int) -> NDArray[Any]:
        if self.fortran_order:
            flipped = Mapped(self.file, self.offset, self.shape[::-1], self.dtype)
            return flipped.take(indices, len(self.shape) - 1 - axis).T
        before, length, after = self.shape[:axis], self.shape[axis], self.shape[axis + 1 :]
        outer, inner = math.prod(before), math.prod(after)
        taken = np.empty((outer, len(indices), inner), self.dtype)
        window = max(1, MAPPED_BYTES // (inner * self.dtype.itemsize))
        slab = max(1, window // length)
        cuts = [0, *(np.flatnonzero(np.diff(indices // window)) + 1), len(indices)]
        for top in range(0, outer, slab):
            for start, stop in pairwise(cuts):
                view = np.memmap(self.file, self.dtype, "r", self.offset, (outer, length, inner))
                part = view[top : top + slab][_at(indices[start:stop], 1)]
                taken[top : top + slab, start:stop] = part
        return taken.reshape(*before, len(indices), *after)


@dataclass(frozen=True)
class Hdf5:
    """An HDF5 dataset. MATLAB stores the axes reversed, and complex numbers as two fields."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    reverse: bool
    packed: tuple[int, ...] | None = None
    """The shape of a compressed chunk, which must be unpacked whole for any value in it."""

    def take(self, indices: NDArray[np.int64], axis: int) -> NDArray[Any]:
        stored_axis = len(self.shape) - 1 - axis if self.reverse else axis
        try:
            with h5py.File(self.path, "r") as file:
                values = file[self.name][_at(indices, stored_axis)]
        except OSError as error:
            raise InputError(f"{self.name} in {self.path} cannot be read: {error}") from error
        if values.dtype.names:
            values = join(values["real"], values["imag"])
        return values.T if self.reverse else values


@dataclass(frozen=True)
class Joined:
    """One complex array that a file keeps as two real ones."""

    real: Array
    imag: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.real.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return complex_type(self.real.dtype, self.imag.dtype)

    def take(self, indices: NDArray[np.int64], axis: int) -> NDArray[Any]:
        return join(self.real.take(indices, axis), self.imag.take(indices, axis))


def blocks(array: Array, axis: int) -> Iterator[NDArray[Any]]:
    """The whole array, a few entries along `axis` at a time."""
    if 0 in (shape := array.shape or (1,)):
        return
    step = max(1, BLOCK_BYTES // (math.prod(shape) // shape[axis] * array.dtype.itemsize))
    for start in range(0, shape[axis], step):
        yield array.take(np.arange(start, min(start + step, shape[axis])), axis)


def packed_run(array: Array, axis: int | None) -> int:
    """How many entries along `axis` are compressed together, and 0 if none is compressed."""
    if isinstance(array, Joined):
        return max(packed_run(array.real, axis), packed_run(array.imag, axis))
    return (
        array.packed[axis] if isinstance(array, Hdf5) and array.packed and axis is not None else 0
    )


def complex_type(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """The smallest complex type that holds all of `dtypes`."""
    return np.result_type(np.complex64, *dtypes)


def join(real: NDArray[Any], imag: NDArray[Any]) -> NDArray[Any]:
    """real + j·imag, with no product that would turn an infinity into NaN."""
    values = np.empty_like(real, complex_type(real.dtype, imag.dtype))
    values.real, values.imag = real, imag
    return values


def describe(array: Array) -> str:
    """Such as `complex128 [32, 2048]`."""
    return f"{array.dtype.name} {list(array.shape)}"
