"""The readings that an array's shape allows, likeliest first. They are offered, never taken."""

import math
from itertools import permutations

import numpy as np

from csilab.channels.files.arrays import Array
from csilab.channels.files.layout import Axes, Layout, linear_array
from csilab.channels.files.overrides import Overrides
from csilab.channels.files.symptoms import MANY, is_shifted, likely_offset
from csilab.errors import InputError
from csilab.phy.system import System

MOST_ANTENNAS, MOST_UE_ANTENNAS, MOST_SUBBANDS, MOST_SUBCARRIERS = 1024, 64, 32, 8192
SMALLEST_FLAT_SIDE = 8


def readings(array: Array, layout: Layout, system: System) -> list[Overrides]:
    """For each plausible reading, `channel.axes` and what must change with it."""
    if 0 in array.shape:
        return []
    real = array.dtype.kind != "c"
    if real and not layout.unflatten and (flat := _flat_rows(array, system)):
        return [flat]
    try:
        full_shape = layout.unflattened(array.shape)[0]
    except InputError:
        return []
    shape = tuple(size for size in full_shape if size != 1)
    # Two real axes are far more often positions or labels than one channel.
    if real and len(shape) < 3:
        return []
    scored = []
    for names in permutations(
        ["sample", "ue_antenna", "antenna", "subband", "real_imag"], len(shape)
    ):
        axes = Axes(shape, names, None)
        if axes.size("subband") > MOST_SUBBANDS and axes.size("subband") != system.subbands:
            axes = Axes(shape, tuple(n.replace("subband", "subcarrier") for n in names), None)
        if _possible(axes, real, single=1 in (full_shape[:1] + full_shape[-1:]) or len(shape) == 1):
            # An axis of length one is kept for a reason, and in front it is mostly the samples'.
            lone = len(full_shape) > 2 and full_shape[0] == 1 and "sample" not in names
            scored.append((_likelihood(axes, system) + 4 * lone, axes))
    scored.sort(key=lambda pair: -pair[0])
    return [
        {"channel.axes": list(axes.names)} | axes.system_overrides(system) for _, axes in scored
    ]


def _possible(axes: Axes, real: bool, single: bool) -> bool:
    names = [name for name in axes.names if name != "real_imag"]
    return (
        axes.size("real_imag") == (2 if real else 1)
        and 1 < axes.size("antenna") <= MOST_ANTENNAS
        and axes.size("ue_antenna") <= min(MOST_UE_ANTENNAS, axes.size("antenna"))
        and axes.size("subcarrier") <= MOST_SUBCARRIERS
        and ("sample" in (names[0], names[-1]) or (single and "sample" not in names))
    )


def _likelihood(axes: Axes, system: System) -> float:
    """Points for what real files tend to look like. Only the order of the offers rests on them."""
    antennas, ue_antennas = axes.size("antenna"), axes.size("ue_antenna")
    samples, frequencies = axes.size("sample"), axes.size(axes.frequency)
    return (
        3 * (antennas == system.antennas)
        + 2 * (1 < frequencies == system.subbands)
        + 2 * (1 < ue_antennas == system.ue_antennas)
        + 3 * (antennas % 4 == 0 and antennas <= 128)
        - 2 * (ue_antennas.bit_count() > 1)
        + 1.5 * (samples == max(axes.shape))
        + 1.5 * (samples.bit_count() > 1)
        + 0.25 * (axes.names[0] == "sample")
        + 0.01 * math.log2(antennas)
    )


def _flat_rows(array: Array, system: System) -> Overrides | None:
    """CsiNet's packing: rows of 2·n² real values, often with an offset."""
    if len(array.shape) != 2:
        return None
    side = math.isqrt(array.shape[1] // 2)
    if side < SMALLEST_FLAT_SIDE or 2 * side**2 != array.shape[1]:
        return None
    first_rows = array.take(np.arange(min(array.shape[0], 4 * MANY)), 0).astype(np.float64)
    parts = np.nan_to_num(first_rows, posinf=0, neginf=0).reshape(-1, 2, side**2).swapaxes(1, 2)
    return {
        "channel.unflatten": [2, side, side],
        "channel.axes": ["sample", "real_imag", "antenna", "subcarrier"],
        **({"channel.offset": likely_offset(parts)} if is_shifted(parts) else {}),
        "channel.domain": "angle_delay",
        **linear_array(side, system),
        **({"system.subbands": side} if side < system.subbands else {}),
    }
