"""Which of a file's arrays holds the channel. Where two readings fit, the user must choose."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import zip_longest

from csilab.channels.files.arrays import Array, Joined, describe
from csilab.channels.files.formats import Contents
from csilab.channels.files.guesses import readings
from csilab.channels.files.layout import OWN_AXES, Layout
from csilab.channels.files.overrides import Misread
from csilab.channels.files.reader import Reader
from csilab.errors import InputError
from csilab.phy.system import System

Name = str | Sequence[str]
"""An array's name, or the names of its real and imaginary parts."""

OFFERED = 6
IMAGINARY = {"re": "im", "Re": "Im", "real": "imag", "Real": "Imag"}


def choose(
    contents: Contents,
    link: str,
    name: Name | None,
    layout: Layout,
    system: System,
    taken: Collection[str] = (),
) -> tuple[str, Reader]:
    """The name and the reader of the array for `link`, which is `downlink` or `uplink`.

    Without a `name` it is the array named as the link, or else the only one that fits the layout.
    """
    key = f"channel.{link}"
    if name is None and link in contents.arrays and link not in taken:
        name = link
    if name is not None:
        arrays = dict([_named(contents, key, name)])
    else:
        arrays = {
            title: array
            for title, array in contents.arrays.items()
            if title not in taken and math.prod(array.shape) != 1
        }
    if layout.axes is None:
        arrays = _in_own_layout(contents, key, arrays, layout, system, named=name is not None)
        layout = replace(layout, axes=OWN_AXES)
    fits, faults = {}, []
    for title, array in arrays.items():
        try:
            fits[title] = layout.name_axes(array, system, contents.matlab)
        except InputError as error:
            faults.append((math.prod(array.shape), f"{title}, {describe(array)}: {error}"))
    if len(fits) > 1:
        raise Misread(
            f"{contents.label} holds {len(fits)} arrays that could be the {link}",
            [{key: title} for title in list(fits)[: 2 * OFFERED]],
        )
    if not fits:
        offers = _offers(contents, key, arrays, layout, system)
        if not offers and name is None and not layout.unflatten:
            raise _no_channel(contents)
        raise Misread(f"{contents.label} holds {max(faults)[1] if faults else 'nothing'}", offers)
    [(title, axes)] = fits.items()
    return title, Reader(f"{title} in {contents.label}", arrays[title], axes, layout, system)


def _named(contents: Contents, key: str, name: Name) -> tuple[str, Array]:
    parts = names(name)
    if len(parts) not in (1, 2) or any(part not in contents.arrays for part in parts):
        raise InputError(
            f"{key}={name} is no numeric array of {contents.label}, "
            f"which holds {contents.listing()}"
        )
    arrays = [contents.arrays[part] for part in parts]
    if len(parts) == 1:
        return parts[0], arrays[0]
    if arrays[0].shape != arrays[1].shape or any(array.dtype.kind == "c" for array in arrays):
        held = " and ".join(map(describe, arrays))
        raise InputError(f"{key}={name} must be two real arrays of one shape, not {held}")
    return " + j·".join(parts), Joined(*arrays)


def names(name: Name | None) -> list[str]:
    """The arrays that `name` stands for."""
    if name is None:
        return []
    several = isinstance(name, Sequence) and not isinstance(name, str)
    return [str(part) for part in name] if several else [str(name)]


def _in_own_layout(
    contents: Contents,
    key: str,
    arrays: dict[str, Array],
    layout: Layout,
    system: System,
    named: bool,
) -> dict[str, Array]:
    """With no `axes`, the arrays whose axes are beyond doubt. Refuses if there is none."""
    own = {}
    for title, array in arrays.items():
        shape = array.shape + (1,) * (4 - len(array.shape)) * contents.matlab
        sizes = [size for size in shape if size != 1]
        if array.dtype.kind != "c" or layout.unflatten:
            continue
        if title in ("downlink", "uplink"):
            certain = len(array.shape) == 4 or shape[1:] == system.sample_shape
        else:
            unique = len(set(sizes)) == len(sizes)
            certain = len(array.shape) == 4 and shape[1:] == system.sample_shape and unique
        if certain:
            own[title] = array
    if own:
        return own
    offers = _offers(contents, key, arrays, layout, system)
    if not offers and not named and not any(a.dtype.kind == "c" for a in arrays.values()):
        raise _no_channel(contents)
    raise Misread(
        f"{contents.label} needs channel.axes: it holds {contents.listing()}, and nothing that is "
        f"plainly [{', '.join(OWN_AXES)}]",
        offers,
    )


def _offers(
    contents: Contents, key: str, arrays: dict[str, Array], layout: Layout, system: System
) -> list[dict[str, object]]:
    """The likeliest readings of each array in turn."""
    for title, array in arrays.items():
        imaginary = re.sub(r"[Rr]e(al)?", lambda match: IMAGINARY[match[0]], title)
        other = arrays.get(imaginary) if imaginary != title else None
        if other and array.dtype.kind != "c" and describe(other) == describe(array):
            found = readings(Joined(array, other), layout, system)[:OFFERED]
            return [{key: [title, imaginary]} | one for one in found]
    each = {title: readings(array, layout, system) for title, array in arrays.items()}
    each = {title: found for title, found in each.items() if found}
    # Beside a complex array, real ones are positions and labels.
    each = {
        title: found for title, found in each.items() if arrays[title].dtype.kind == "c"
    } or each
    if len(each) > 1:
        each = {title: [{key: title} | one for one in found] for title, found in each.items()}
    return [one for turn in zip_longest(*each.values()) for one in turn if one][:OFFERED]


def _no_channel(contents: Contents) -> InputError:
    missing = "channel (a complex array, or a real one with a real_imag axis)"
    if "uplink" in contents.arrays:
        missing = "downlink"
    rays = "channels" in contents.others and "rx_locs" in contents.arrays
    return InputError(
        f"{contents.label} holds no {missing}, only {contents.listing()}"
        + "; these are a DeepMIMO scenario's rays, whose folder channel=deepmimo reads" * rays
    )
