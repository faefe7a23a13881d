"""From a stored array to channels in the project's layout."""

import math
from typing import Any

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from csilab.channels.files.arrays import BLOCK_BYTES, Array, complex_type, join, packed_run
from csilab.channels.files.layout import OWN_ORDER, Axes, Layout, as_ranges, linear_array, show
from csilab.channels.files.overrides import Misread, Overrides
from csilab.errors import InputError
from csilab.phy.system import System
from csilab.storage import require_memory

LISTED_RANGES = 24
PACKED_BLOCK_BYTES = 128 << 20
# Outside these peak amplitudes, as powers of two, a sample's power does not survive float32.
LOWEST_EXPONENT, HIGHEST_EXPONENT = -56, 32
# A weak sample is raised only to -240 dB, so that no link budget gives it a rate.
RAISED_EXPONENT = -40


class Reader:
    """Reads samples of one array. `label` names the array and its file in messages."""

    def __init__(
        self, label: str, array: Array, axes: Axes, layout: Layout, system: System
    ) -> None:
        self.label, self.array, self.axes = label, array, axes
        self.layout, self.system = layout, system
        self.count = axes.size("sample")
        if 0 in axes.shape:
            raise InputError(f"{label} is empty: {axes}")
        if changes := axes.system_overrides(system):
            ue_antennas, antennas, subbands = system.sample_shape
            guessed = axes.size("antenna") != antennas
            raise Misread(
                f"{label} reads as {axes}, and system has ue_antennas={ue_antennas}, "
                f"{antennas} antennas and subbands={subbands}",
                [changes],
                " (if the array is not linear, give its own sizes)" if guessed else "",
            )
        if layout.domain == "angle_delay" and (changes := linear_array(system.antennas, system)):
            raise Misread("channel.domain=angle_delay is the DFT of a linear array", [changes])
        self.unread = layout.unread(axes, system)
        self.kept = self._kept_subcarriers()
        self.edges, self.centers = self._subbands()
        sample_bytes = math.prod(axes.shape) // self.count * complex_type(array.dtype).itemsize
        require_memory(4 * sample_bytes, f"one sample of {label}, read as {axes},")
        self.packed = packed_run(array, axes.sample_axis)
        whole_chunk = min(self.packed, PACKED_BLOCK_BYTES // sample_bytes)
        self.block = max(1, BLOCK_BYTES // sample_bytes, whole_chunk)

    def listed(self, tones: NDArray[np.int64]) -> str:
        """Such as `7 subcarriers [0-5,32]`."""
        ranges = as_ranges(tones)
        more = "..." if len(ranges) > LISTED_RANGES else ""
        return f"{len(tones)} {self.axes.frequency}s {show(ranges[:LISTED_RANGES])}{more}"

    def skipping(self, tones: NDArray[np.int64]) -> Overrides:
        """The overrides that leave out these subcarriers too."""
        skip = [*(self.layout.skip_subcarriers or ()), *as_ranges(tones)]
        names = [name.replace("subband", "subcarrier") for name in self.axes.names if name]
        renamed = {"channel.axes": names} if self.axes.frequency == "subband" else {}
        return {"channel.skip_subcarriers": skip} | renamed

    def _kept_subcarriers(self) -> NDArray[np.int64]:
        kept = np.ones(self.axes.size(self.axes.frequency), bool)
        label = f"channel.skip_subcarriers={show(self.layout.skip_subcarriers or ())}"
        for skipped in self.layout.skipped():
            if skipped.stop > len(kept):
                raise InputError(f"{label} goes past the last subcarrier, {len(kept) - 1}")
            kept[skipped.start : skipped.stop] = False
        if not kept.any():
            raise InputError(f"{label} leaves no subcarrier")
        return np.flatnonzero(kept)

    def _subbands(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each subband's first subcarrier and the one nearest its center, as places in `kept`.

        The band from the first kept subcarrier to the last is cut into equal parts.
        """
        places = self.kept - self.kept[0]
        span, subbands = int(places[-1]) + 1, self.system.subbands
        owners = (2 * places + 1) * subbands // (2 * span)
        if len(np.unique(owners)) < subbands:
            fewer = max(1, span // (int(np.diff(places).max(initial=1)) + 1))
            raise Misread(
                f"channel.skip_subcarriers leaves one of system.subbands={subbands} "
                "with no subcarrier",
                [{"system.subbands": fewer}],
            )
        edges = np.searchsorted(owners, np.arange(subbands))
        distance = np.abs((2 * places + 1) * subbands - (2 * owners + 1) * span)
        return edges, np.lexsort((-places, distance, owners))[edges]

    def values(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        """Ascending rows as `[sample, ue_antenna, antenna, tone]`, in the file's own precision."""
        axes = self.axes
        if axes.sample_axis is None:
            stored = self.array.take(np.arange(self.array.shape[0]), 0)
        else:
            stored = self.array.take(rows, axes.sample_axis)
        order = ["real_imag", "sample", "ue_antenna", "antenna", axes.frequency]
        sizes = {name: axes.size(name) for name in order} | {"sample": len(rows)}
        names = [name for name in axes.names if name]
        names += [name for name in order if name not in names]
        parts = stored.reshape([sizes[name] for name in names])
        parts = parts.transpose([names.index(name) for name in order])
        values = join(*parts) if len(parts) == 2 else parts[0]
        if len(self.kept) < values.shape[-1] and self.layout.domain == "frequency":
            values = values[..., self.kept]
        if self.layout.offset:
            values = values - complex(self.layout.offset, self.layout.offset)
        return np.ascontiguousarray(values, complex_type(values.dtype))

    def spectra(self, values: NDArray[Any]) -> NDArray[Any]:
        """`values` over the antennas and the kept subcarriers, whatever their domain."""
        if self.layout.domain != "frequency":
            values = scipy.fft.fft(values, axis=3)[..., self.kept]
        if self.layout.domain == "angle_delay":
            values = scipy.fft.ifft(values, axis=2, norm="ortho")
        return values

    def convert(self, values: NDArray[Any], shifts: NDArray[np.int16]) -> NDArray[np.complex64]:
        """`values`, times 2^shifts, as `[sample, ue_antenna, antenna, subband]`."""
        layout, system = self.layout, self.system
        if shifts.any():
            parts = values.view(values.real.dtype)
            values = np.ldexp(parts, shifts[:, None, None, None]).view(values.dtype)
        values = self.spectra(values)
        if values.shape[3] > system.subbands and layout.subcarriers == "mean":
            widths = np.diff(self.edges, append=values.shape[3])
            values = np.add.reduceat(values, self.edges, axis=3) / widths
        elif values.shape[3] > system.subbands:
            values = values[..., self.centers]
        if layout.antenna_order != OWN_ORDER:
            values = values[:, :, layout.antenna_places(system)]
        return np.ascontiguousarray(values.conj() if layout.conjugate else values, np.complex64)


def peaks(values: NDArray[Any]) -> NDArray[Any]:
    """Each sample's largest real or imaginary magnitude. It is finite only if the sample is."""
    parts = values.view(values.real.dtype).reshape(len(values), -1)
    return np.maximum(parts.max(1), -parts.min(1))


def range_shifts(peak: NDArray[Any]) -> NDArray[np.int16]:
    """The power of two that brings each sample within float32's reach: 0 for any real channel."""
    exponents = np.frexp(peak)[1]
    shifts = np.where(exponents < LOWEST_EXPONENT, RAISED_EXPONENT - exponents, 0)
    return np.where(exponents > HIGHEST_EXPONENT, -exponents, shifts).astype(np.int16)


def align_subbands(channels: NDArray[np.complex64]) -> NDArray[np.complex64]:
    """Turn each subband's phase so that its inner product with the one before is positive.

    The result is the same, up to one phase for each row, whatever phases the subbands came with.
    """
    wide = channels.astype(np.complex128)
    steps = np.angle((wide[..., :-1].conj() * wide[..., 1:]).sum(2, keepdims=True))
    wide[..., 1:] *= np.exp(-1j * steps.cumsum(-1))
    return wide.astype(np.complex64)
