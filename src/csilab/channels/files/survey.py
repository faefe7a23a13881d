"""One pass over an array's samples, a block at a time, that finds what is wrong with them."""

import math
import tempfile
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from csilab.channels.files.arrays import Mapped
from csilab.channels.files.checks import require_channels
from csilab.channels.files.overrides import Misread, Overrides
from csilab.channels.files.reader import Reader, peaks, range_shifts
from csilab.storage import require_disk

HELD_BYTES = 256 << 20
UNIT_NORM_TOLERANCE = 2e-3


@dataclass
class Survey:
    """Facts about each sample of one array, and the way to read any of them again."""

    reader: Reader
    power_db: NDArray[np.float32]
    """Mean power per element in the file's own scale: -inf if all zero, NaN if not finite."""
    shifts: NDArray[np.int16]
    hashes: NDArray[np.uint64]
    """Equal for samples that are equal."""
    bad_tones: NDArray[np.bool_]
    """Which kept subcarriers are not finite in some sample."""
    non_finite: int = 0
    unit_norm: bool = True
    """Whether every vector over the antennas has norm 1, as eigenvectors do."""
    held: NDArray[np.complex64] | None = None
    """All the channels, if they are few enough to keep."""
    unpacked: Mapped | None = None
    """Or a temporary copy of them, if the file is compressed and so slow to read at random."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        # The copy has no name to pass on, so each process of a distributed run unpacks its own.
        return (survey, (self.reader,)) if self.unpacked else super().__reduce_ex__(protocol)

    def read(self, rows: NDArray[np.int64]) -> NDArray[np.complex64]:
        """Any rows, in any order."""
        if self.held is not None:
            return self.held[rows]
        reader = self.reader
        ascending, order = np.unique(rows, return_inverse=True)
        channels = np.empty((len(ascending), *reader.system.sample_shape), np.complex64)
        for start in range(0, len(ascending), reader.block):
            some = ascending[start : start + reader.block]
            if self.unpacked:
                block = self.unpacked.take(some, 0)
            else:
                block = reader.convert(reader.values(some), self.shifts[some])
            channels[start : start + len(some)] = block
        return channels if np.array_equal(rows, ascending) else channels[order]

    def require_finite(self) -> None:
        """Refuse NaN and infinities, with where they are and how to leave them out."""
        reader, samples = self.reader, np.flatnonzero(np.isnan(self.power_db))
        if not len(samples):
            return
        bad = reader.kept[self.bad_tones]
        problem = (
            f"{reader.label} has {self.non_finite:,} NaN or infinite values, in "
            f"{len(samples):,} of {reader.count:,} samples (the first is sample {samples[0]})"
        )
        remedies: list[Overrides] = []
        if len(bad) < len(reader.kept):
            problem += f", on {reader.listed(bad)}"
            remedies.append(reader.skipping(bad))
        if len(samples) < reader.count:
            # Where few samples are hit, to drop them loses less than to drop their subcarriers.
            fewer = len(samples) / reader.count < len(bad) / len(reader.kept)
            remedies = [{"channel.skip_non_finite": True}, *([] if fewer else remedies)]
        raise Misread(problem, remedies)


def survey(reader: Reader) -> Survey:
    """Read every sample once. Memory holds one block, and 14 bytes for each sample."""
    require_channels(reader)
    count, shape = reader.count, reader.system.sample_shape
    found = Survey(
        reader,
        power_db=np.empty(count, np.float32),
        shifts=np.empty(count, np.int16),
        hashes=np.empty(count, np.uint64),
        bad_tones=np.zeros(len(reader.kept), bool),
    )
    size = 8 * count * math.prod(shape)
    if size <= HELD_BYTES:
        found.held = np.empty((count, *shape), np.complex64)
    elif reader.packed:
        require_disk(Path(tempfile.gettempdir()), size, f"unpacking {reader.label} in TMPDIR")
        # A file with no name, which not even a killed job leaves behind.
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        found.unpacked = Mapped(copy, 0, (count, *shape), np.dtype(np.complex64))
        weakref.finalize(found, copy.close)
    weights = np.random.default_rng(0).integers(1 << 64, size=2 * math.prod(shape), dtype=np.uint64)
    for start in range(0, count, reader.block):
        rows = np.arange(start, min(start + reader.block, count))
        values = reader.values(rows)
        peak = peaks(values)
        finite = np.isfinite(peak)
        if not finite.all():
            found.non_finite += int((~np.isfinite(values)).sum())
            found.bad_tones |= ~np.isfinite(reader.spectra(values)).all((0, 1, 2))
            values = np.where(finite[:, None, None, None], values, 0)
        shifts = found.shifts[rows] = range_shifts(np.where(finite, peak, 0))
        channels = reader.convert(values, shifts)
        # Adding zero turns -0 into 0, so that equal samples have equal bits.
        parts = channels.view(np.float32).reshape(len(rows), -1) + np.float32(0)
        found.hashes[rows] = np.einsum("sk,k->s", parts.view(np.uint32), weights)
        power = np.einsum("sk,sk->s", parts, parts).astype(np.float64) / math.prod(shape)
        with np.errstate(divide="ignore"):
            power_db = 10 * np.log10(power) - 20 * math.log10(2) * shifts
        found.power_db[rows] = np.where(finite, power_db, np.nan)
        if found.unit_norm:
            norms = np.linalg.norm(channels[power > 0], axis=2)
            found.unit_norm = bool((np.abs(norms - 1) < UNIT_NORM_TOLERANCE).all())
        if found.held is not None:
            found.held[rows] = channels
        elif found.unpacked:
            copy.write(channels.data)
            copy.flush()
    return found
