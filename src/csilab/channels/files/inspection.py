"""Tells the user what a channel file holds, and how it would be read."""

import math
from dataclasses import asdict
from inspect import signature
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Column, Table

from csilab.channels.base import WITHOUT_UPLINK
from csilab.channels.files.dataset import Dataset
from csilab.channels.files.diagnosis import census, loadable
from csilab.channels.files.formats import open_file
from csilab.channels.files.layout import linear_array
from csilab.channels.files.overrides import Overrides, command_line
from csilab.channels.files.picture import picture
from csilab.channels.files.source import ChannelFile
from csilab.channels.overlap import originals
from csilab.console import say
from csilab.errors import InputError
from csilab.phy.system import System

DEFAULTS = {name: key.default for name, key in signature(ChannelFile).parameters.items()}
PATH_KEYS = ("path", "uplink_path", "test_path", "test_uplink_path")
LISTED_ENTRIES = 60
# Each reading that is offered has been loaded, which costs a pass over the file.
READINGS, READINGS_IF_LARGE, LARGE_BYTES = 6, 2, 500e6


def inspect_file(
    system: System, keys: dict[str, Any], on_blocks: bool = False
) -> tuple[list[Overrides], Figure]:
    """Print the report. Returns the readings that load, best first, and a picture of the best.

    `keys` are `ChannelFile`'s. Each reading holds all the overrides that another command needs.
    """
    size = sum(_show_contents(key, keys[key]) for key in PATH_KEYS if keys[key] is not None)
    trails = islice(
        loadable(system, keys, on_blocks), READINGS if size < LARGE_BYTES else READINGS_IF_LARGE
    )
    readings, dead_ends = [], []
    for remedy, problems, source in trails:
        if isinstance(source, InputError):
            dead_ends.append(source)
            continue
        read = {key: value for key, value in keys.items() if key not in source.unread}
        grid = {"conditions": "hard"} if on_blocks else {}
        readings.append(_typed(system, read) | grid | remedy)
        if len(readings) == 1:
            if problems:
                say("It does not load as given:" + "".join(f"\n  {one}" for one in problems))
                say("\nThe likeliest reading. Check it, since only you know what the axes mean:")
            _show_reading(source)
            figure = picture(source)
        else:
            say("\nOther readings that load:\n" * (len(readings) == 2) + f"  {_title(source)}")
        say(f"    {command_line(readings[-1])}")
    if not readings:
        raise dead_ends[0]
    return readings, figure


def _show_contents(key: str, path: str) -> int:
    """Print the file's entries, and return its size in bytes."""
    contents = open_file(path, f"channel.{key}")
    size, entries = contents.path.stat().st_size, contents.entries()
    say(f"{path}: {size / 1e6:,.2f} MB" + ", shapes in MATLAB's order" * contents.matlab)
    headings = ("Mean power dB", "Peak dB", "Zeros", "Not finite")
    table = Table("Name", "Holds", *(Column(one, justify="right") for one in headings), box=None)
    for name, kind in islice(entries.items(), LISTED_ENTRIES):
        array = contents.arrays.get(name)
        if array and math.prod(array.shape) == 1:
            table.add_row(name, f"{array.take(np.arange(1), 0).item():g}")
        elif array:
            mean_db, peak_db, zeros, bad = census(array)
            table.add_row(name, kind, f"{mean_db:.1f}", f"{peak_db:.1f}", f"{zeros:,}", f"{bad:,}")
        else:
            table.add_row(name, kind)
    if len(entries) > LISTED_ENTRIES:
        table.add_row(f"and {len(entries) - LISTED_ENTRIES:,} more")
    # A narrow terminal would cut the numbers, and the names in a file are no markup.
    console = Console(width=10_000, color_system=None, markup=False, emoji=False)
    with console.capture() as text:
        console.print(table)
    say(text.get())
    return size


def _typed(system: System, keys: dict[str, Any]) -> Overrides:
    """The overrides that give this `channel` and `system` in any other command."""
    paper, typed = asdict(System()), {"channel": "file"}
    for key, value in keys.items():
        if (tuple(value) if isinstance(value, list) else value) != DEFAULTS[key]:
            typed[f"channel.{key}"] = value
    return typed | {f"system.{k}": v for k, v in asdict(system).items() if v != paper[k]}


def _title(source: ChannelFile) -> str:
    dataset = source.datasets[0]
    return f"{dataset.name} as {dataset.downlink.reader.axes}"


def _show_reading(source: ChannelFile) -> None:
    system = source.system
    say(f"  {_title(source)}")
    first = source.datasets[0]
    if first.settings:
        say(f"  Written by csilab from {first.settings.get('source')}, for this system")
    elif linear := linear_array(system.antennas, system):
        say(f"  The file does not state the array's shape. If it is linear: {command_line(linear)}")
    else:
        say("  The file does not state the array's shape. It is taken to be linear")
    for dataset in source.datasets:
        _show_samples(dataset)
    if not source.has_uplink:
        say(f"  No uplink: {WITHOUT_UPLINK}")
        for twin in first.twins[:3]:
            say(f"    or, if {twin} is the uplink, add {command_line({'channel.uplink': twin})}")
    if source.has_path_loss:
        say("  Absolute scale: rates come from the link budget")
    else:
        say("  No absolute scale: rates need snr.downlink_db, or channel.path_loss=true")
    for note in source.notes:
        say(f"  {note}")
    say("  Overrides:")


def _show_samples(dataset: Dataset) -> None:
    copies = (originals(dataset.fingerprints()) != np.arange(len(dataset.rows))).sum()
    say(
        f"  Samples in {dataset.path.name}: {len(dataset.rows):,} usable of {dataset.count:,}; "
        f"{dataset.empty:,} all zero, {dataset.non_finite:,} not finite, {copies:,} duplicates"
    )
    for name, link in zip(("Downlink", "Uplink"), dataset.links, strict=False):
        decibels = link.power_db[dataset.rows].astype(np.float64)
        low, median, high = np.percentile(decibels, [0, 50, 100])
        mean = high + 10 * math.log10(np.mean(10 ** ((decibels - high) / 10)))
        say(
            f"  {name} power per element: {low:.1f} to {high:.1f} dB, median {median:.1f} dB, "
            f"mean {mean:.1f} dB"
        )
