"""Refuses numbers that would load, but as wrong channels, and names the keys that mend them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from csilab.channels.files import symptoms
from csilab.channels.files.overrides import Misread
from csilab.channels.files.reader import Reader, peaks
from csilab.errors import InputError

EXAMINED_SAMPLES = 512


def require_channels(reader: Reader) -> None:
    """Examine samples from all over the file, or the first ones if it is compressed."""
    count = min(reader.count, reader.block, EXAMINED_SAMPLES)
    step = 1 if reader.packed else reader.count // count
    values = reader.values(step * np.arange(count))
    peak = peaks(values)
    # Other checks speak of the samples that are left out here.
    values = values[np.isfinite(peak) & (peak > 0)].astype(np.complex128)
    if not len(values):
        return
    if reader.layout.offset != 0:
        _require_centered(reader, values.view(np.float64).reshape(len(values), -1, 2))
    if reader.layout.skip_subcarriers is not False:
        spectra = reader.spectra(values / peaks(values)[:, None, None, None])
        spectra = spectra[spectra.any((1, 2, 3))]
        _require_signal(reader, spectra.reshape(len(spectra), -1, len(reader.kept)))


def _require_centered(reader: Reader, parts: NDArray[Any]) -> None:
    """`parts` are `[sample, place, real_imag]`, less the offset that the user gave."""
    given, kind = reader.layout.offset or 0, reader.array.dtype.kind
    unsigned, scaled = kind == "u" and not given, parts / np.abs(parts).max()
    if unsigned and symptoms.is_wrapped(parts):
        raise InputError(f"{reader.label} holds signed integers cast to unsigned: cast them back")
    # An offset such as 127.5 lies between two whole numbers, and the median is one of them.
    within_a_step = given and kind in "iu" and abs(np.median(parts)) <= 1
    shifted = unsigned or (symptoms.is_shifted(scaled) and not within_a_step)
    keep = " (or channel.offset=0 to keep it so)"
    if (shifted or given) and symptoms.is_shifted_unevenly(scaled):
        raise InputError(
            f"{reader.label} has another offset in each sample or each part, as scaling each to "
            f"[0, 1] gives: subtract them, and save it again{keep}"
        )
    if shifted:
        offset = symptoms.likely_offset(parts + given)
        instead = f"channel.offset={given}" if given else "0 as a channel is"
        problem = f"{reader.label} is centered on {offset:.9g}, not on {instead}"
        raise Misread(problem, [{"channel.offset": offset}], keep)


def _require_signal(reader: Reader, spectra: NDArray[Any]) -> None:
    empty = reader.kept[symptoms.empty_subcarriers(spectra)]
    if len(empty):
        remedies = [reader.skipping(empty)]
        if reader.layout.domain == "frequency" and 2 * len(empty) > len(reader.kept):
            remedies.insert(0, {"channel.domain": "delay"})
        raise Misread(
            f"{reader.label} is zero or only noise on {reader.listed(empty)} in every sample, as "
            "on guard tones, a DC tone or late delay taps",
            remedies,
            " (or channel.skip_subcarriers=false to keep them)",
        )
