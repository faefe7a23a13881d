"""Complex arrays streamed into a level 5 MAT-file, which MATLAB, GNU Octave and SciPy all read.

`scipy.io.savemat` needs each array whole in memory, so it writes only the small variables.
"""

import math
import struct
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import scipy.io
from numpy.typing import NDArray

# MATLAB's limit for one variable below v7.3, less room for the variable's header.
MOST_BYTES = (1 << 31) - 256
BUFFER_BYTES = 32 << 20
MI_INT8, MI_INT32, MI_UINT32, MI_SINGLE, MI_MATRIX, MI_COMPRESSED = 1, 5, 6, 7, 14, 15
MI_KINDS = (*range(1, 8), 9, *range(12, 19))
COMPLEX_SINGLE = 0x0800 | 7


def stream_mat(
    path: Path,
    names: Sequence[str],
    shape: tuple[int, ...],
    chunks: Iterable[Mapping[str, NDArray[Any]]],
    extras: Mapping[str, Any],
) -> None:
    """Write complex64 arrays of one `shape`, whose `chunks` follow along the first axis.

    `extras` are small values. They may change, though not in size, until the last chunk is read.
    """
    with path.open("wb") as file:
        scipy.io.savemat(file, dict(extras))
        starts = {name: _reserve(file, name, shape) for name in names}
        done = 0
        for batch in _batches(chunks):
            for name in names:
                values = np.concatenate([chunk[name] for chunk in batch])
                # The first axis runs fastest, so a batch adds a piece to every column.
                columns = values.T.reshape(-1, len(values))
                for start, part in zip(starts[name], (columns.real, columns.imag), strict=True):
                    for column, piece in enumerate(np.ascontiguousarray(part, np.float32)):
                        file.seek(start + 4 * (column * shape[0] + done))
                        file.write(piece.data)
            done += len(values)
        file.seek(0)
        scipy.io.savemat(file, dict(extras))


def check_tags(path: Path) -> None:
    """Raise ValueError if an element's tag is damaged, on which SciPy's reader would crash."""
    if scipy.io.matlab.matfile_version(str(path))[0] != 1:
        return
    with path.open("rb") as file:
        order = "<" if file.read(128).endswith(b"IM") else ">"
        while tag := file.read(8):
            kind, size = struct.unpack(f"{order}II", tag)
            if kind & 0xFFFF not in MI_KINDS:
                raise ValueError(f"no element starts at byte {file.tell() - 8:,}")
            # A matrix is made of elements, and a small element lies within its tag.
            if kind != MI_MATRIX and kind <= 0xFFFF:
                file.seek(size if kind == MI_COMPRESSED else size + -size % 8, 1)


def _reserve(file: BinaryIO, name: str, shape: tuple[int, ...]) -> list[int]:
    """Append a variable of zeros. Returns where its real and its imaginary values start."""
    size = 4 * math.prod(shape)
    header = (
        _element(MI_UINT32, struct.pack("=II", COMPLEX_SINGLE, 0))
        + _element(MI_INT32, struct.pack(f"={len(shape)}i", *shape))
        + _element(MI_INT8, name.encode())
    )
    padded = size + -size % 8
    file.write(struct.pack("=II", MI_MATRIX, len(header) + 2 * (8 + padded)) + header)
    starts = []
    for _ in range(2):
        file.write(struct.pack("=II", MI_SINGLE, size))
        starts.append(file.tell())
        file.truncate(file.seek(starts[-1] + padded))
    return starts


def _element(kind: int, data: bytes) -> bytes:
    return struct.pack("=II", kind, len(data)) + data + bytes(-len(data) % 8)


def _batches(
    chunks: Iterable[Mapping[str, NDArray[Any]]],
) -> Iterable[list[Mapping[str, NDArray[Any]]]]:
    """Runs of chunks, long enough that the seeks cost little."""
    batch, size = [], 0
    for chunk in chunks:
        batch.append(chunk)
        size += sum(values.nbytes for values in chunk.values())
        if size >= BUFFER_BYTES:
            yield batch
            batch, size = [], 0
    if size:
        yield batch
