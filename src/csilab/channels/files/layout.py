"""The keys that say how a file lays out its channels, and how they meet an array's shape."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from csilab.channels.files.arrays import Array
from csilab.channels.files.overrides import Overrides
from csilab.errors import InputError, check_choice, check_integer, check_number
from csilab.phy.system import System

AXES = ("sample", "ue_antenna", "antenna", "subband", "subcarrier", "real_imag")
OWN_AXES = AXES[:4]
OWN_ORDER = ("polarization", "horizontal", "vertical")


class Axes(NamedTuple):
    """An array's shape, once unflattened, with a name or None for each axis."""

    shape: tuple[int, ...]
    names: tuple[str | None, ...]
    sample_axis: int | None
    """Where the samples run in the array as it is stored."""

    def size(self, name: str) -> int:
        return self.shape[self.names.index(name)] if name in self.names else 1

    @property
    def frequency(self) -> str:
        return "subcarrier" if "subcarrier" in self.names else "subband"

    def __str__(self) -> str:
        named = [f"{name} {self.size(name)}" for name in self.names if name]
        return f"[{', '.join(named)}]"

    def system_overrides(self, system: System) -> Overrides:
        """What must change in `system` to fit these sizes. An array is taken to be linear."""
        changes: Overrides = {}
        if self.size("antenna") != system.antennas:
            changes |= linear_array(self.size("antenna"), system)
        if self.size("ue_antenna") != system.ue_antennas:
            changes["system.ue_antennas"] = self.size("ue_antenna")
        count = self.size(self.frequency)
        if count < system.subbands or (count > system.subbands and self.frequency == "subband"):
            changes["system.subbands"] = count
        return changes


def linear_array(antennas: int, system: System) -> Overrides:
    """The overrides for one row of antennas with one polarization."""
    wanted = {"horizontal": antennas, "vertical": 1, "polarizations": 1}
    wanted["users"] = min(system.users, antennas)
    return {f"system.{key}": size for key, size in wanted.items() if getattr(system, key) != size}


@dataclass(frozen=True)
class Layout:
    """See conf/channel/file.yaml for each key."""

    axes: Sequence[str] | None = None
    unflatten: Sequence[int] | None = None
    offset: float | None = None
    domain: str = "frequency"
    antenna_order: Sequence[str] = OWN_ORDER
    conjugate: bool = False
    subcarriers: str = "center"
    skip_subcarriers: Sequence[int | str] | Literal[False] = ()

    def __post_init__(self) -> None:
        for key in ("axes", "unflatten", "antenna_order", "skip_subcarriers"):
            value = getattr(self, key)
            if (key, value) in (("axes", None), ("unflatten", None), ("skip_subcarriers", False)):
                continue
            if isinstance(value, str) or not isinstance(value, Sequence):
                raise InputError(f"channel.{key}={value} must be a list in square brackets")
            object.__setattr__(self, key, tuple(value))
        if self.axes is not None:
            _check_axes(self.axes)
        for size in self.unflatten or ():
            check_integer("channel.unflatten", size)
        if self.offset is not None:
            check_number("channel.offset", self.offset)
        check_choice("channel.domain", self.domain, ("frequency", "delay", "angle_delay"))
        check_choice("channel.conjugate", self.conjugate, (True, False))
        check_choice("channel.subcarriers", self.subcarriers, ("center", "mean"))
        if sorted(map(str, self.antenna_order)) != sorted(OWN_ORDER):
            raise InputError(
                f"channel.antenna_order={show(self.antenna_order)} must name each of "
                f"{', '.join(OWN_ORDER)} once, slowest first"
            )
        self.skipped()

    def skipped(self) -> list[range]:
        """`skip_subcarriers` as ranges."""
        ranges = []
        for entry in (entries := self.skip_subcarriers or ()):
            ends = re.fullmatch(r"(\d+)(?:-(\d+))?", str(entry))
            if not ends or int(ends[2] or ends[1]) < int(ends[1]):
                raise InputError(
                    f"channel.skip_subcarriers={show(entries)} must list indices "
                    "from 0, or ranges such as 0-5"
                )
            ranges.append(range(int(ends[1]), int(ends[2] or ends[1]) + 1))
        return ranges

    def antenna_places(self, system: System) -> NDArray[np.int64]:
        """Where the file keeps each antenna of the project's order."""
        sizes = (system.polarizations, system.horizontal, system.vertical)
        stored = [sizes[OWN_ORDER.index(name)] for name in self.antenna_order]
        order = [self.antenna_order.index(name) for name in OWN_ORDER]
        return np.arange(system.antennas).reshape(stored).transpose(order).ravel()

    def unread(self, axes: Axes, system: System) -> dict[str, str]:
        """The keys that change nothing, though their user expects another reading, and why."""
        found = {}
        if axes.frequency != "subcarrier":
            changed = ["skip_subcarriers"] * bool(self.skip_subcarriers)
            changed += ["subcarriers"] * (self.subcarriers == "mean")
            found = dict.fromkeys(changed, f"{axes} has no subcarrier axis")
        if self.domain == "delay" and axes.size(axes.frequency) == 1:
            found["domain"] = f"{axes} has no taps on a subcarrier axis"
        if self.antenna_order != OWN_ORDER and (np.diff(self.antenna_places(system)) == 1).all():
            found["antenna_order"] = "it moves no antenna of this array: check the sizes in system"
        return found

    def unflattened(self, shape: tuple[int, ...]) -> tuple[tuple[int, ...], list[int | None]]:
        """The shape after `unflatten`, and each axis's place in `shape` if it has one."""
        places: list[int | None] = list(range(len(shape)))
        if not self.unflatten:
            return shape, places
        length = math.prod(self.unflatten)
        if length not in shape:
            raise InputError(f"channel.unflatten={show(self.unflatten)} needs an axis of {length}")
        flat = len(shape) - 1 - shape[::-1].index(length)
        places[flat : flat + 1] = [None] * len(self.unflatten)
        return (*shape[:flat], *self.unflatten, *shape[flat + 1 :]), places

    def name_axes(self, array: Array, system: System, matlab: bool = False) -> Axes:
        """Lay `axes` over the array. Axes of length one need no name."""
        names = tuple(self.axes or OWN_AXES)
        label = f"channel.axes={show(names)}"
        if (array.dtype.kind == "c") == ("real_imag" in names):
            kind = "complex" if array.dtype.kind == "c" else "real"
            has = "has a" if kind == "complex" else "has no"
            raise InputError(f"{label} {has} real_imag axis, and the values are {kind}")
        shape, places = self.unflattened(array.shape)
        if matlab:
            dropped = max(0, len(names) - len(shape))
            shape, places = shape + (1,) * dropped, places + [None] * dropped
        needed = {axis for axis, size in enumerate(shape) if size != 1}
        fits = []
        for chosen in combinations(range(len(shape)), len(names)):
            if needed <= set(chosen):
                named = dict(zip(chosen, names, strict=True))
                sample = places[chosen[names.index("sample")]] if "sample" in names else None
                fits.append(Axes(shape, tuple(map(named.get, range(len(shape)))), sample))
        if not fits:
            raise InputError(f"{label} names {len(names)} axes, and the shape is {list(shape)}")
        axes = min(fits, key=lambda fit: len(fit.system_overrides(system)))
        if "real_imag" in names and axes.size("real_imag") != 2:
            raise InputError(f"{label} gives {axes}, and real_imag must have length 2")
        if axes.sample_axis is None and axes.size("sample") > 1:
            raise InputError(f"{label} puts the samples inside channel.unflatten")
        return axes


def _check_axes(axes: Sequence[str]) -> None:
    label = f"channel.axes={show(axes)}"
    if any(name not in AXES for name in axes) or len(set(axes)) < len(axes):
        raise InputError(f"{label} may name only {', '.join(AXES)}, each once")
    if "antenna" not in axes:
        raise InputError(f"{label} must name the base station's antenna axis")
    if "subband" in axes and "subcarrier" in axes:
        raise InputError(f"{label} may name subband or subcarrier, not both")


def show(values: Iterable[Any]) -> str:
    """A list as it is typed in an override."""
    return f"[{','.join(map(str, values))}]"


def as_ranges(indices: Iterable[int]) -> list[int | str]:
    """Ascending indices, with each run written as `first-last`."""
    groups = groupby(enumerate(map(int, indices)), lambda pair: pair[1] - pair[0])
    runs = [[index for _, index in group] for _, group in groups]
    return [run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs]
