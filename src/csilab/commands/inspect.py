"""`csilab-inspect`: what a channel file holds, and the overrides that would load it."""

import math
from dataclasses import asdict
from itertools import islice

import numpy as np
import torch
from matplotlib.figure import Figure
from omegaconf import DictConfig
from rich import box
from rich.table import Table
from rich.text import Text

from csilab.channels.files.dataset import Dataset
from csilab.channels.files.diagnosis import census, loadable
from csilab.channels.files.formats import open_file
from csilab.channels.files.layout import linear_array
from csilab.channels.files.overrides import Overrides, command_line
from csilab.channels.files.source import ChannelFile
from csilab.console import say
from csilab.errors import InputError
from csilab.experiment.build import WITHOUT_UPLINK, build_system, construct, target
from csilab.experiment.config import Config, option, resolved
from csilab.phy.dft import DftBasis
from csilab.phy.linalg import power, unit_power
from csilab.phy.system import System
from csilab.reporting.terminal import print_table
from csilab.runs.folder import claim, tidy
from csilab.storage import atomic

PATH_KEYS = ("path", "uplink_path", "test_path", "test_uplink_path")
LISTED_ENTRIES = 60
# Each reading that is offered has been loaded, which costs a pass over the file.
READINGS, READINGS_IF_LARGE, LARGE_BYTES = 6, 2, 500e6
PICTURED_ELEMENTS = 1 << 21
PICTURE_RANGE_DB = 40


@tidy()
def run(cfg: DictConfig) -> None:
    config = resolved(cfg)
    if target("channel", config["channel"]) is not ChannelFile:
        raise InputError(f"channel={config['choices']['channel']} is not a file: take channel=file")
    system = build_system(config)
    keys = {key: value for key, value in config["channel"].items() if key != "_target_"}
    if keys["path"] is None or keys.keys() - option("channel", "file").keys():
        construct("channel", ChannelFile, keys, system=system)  # It has the words for both faults.
    size = sum(_show_contents(key, keys[key]) for key in PATH_KEYS if keys[key] is not None)

    typed = _typed(config, system)
    trails = islice(loadable(system, keys), READINGS if size < LARGE_BYTES else READINGS_IF_LARGE)
    loaded, dead_end = 0, None
    for remedy, problems, outcome in trails:
        if isinstance(outcome, InputError):
            dead_end = dead_end or outcome
            continue
        loaded += 1
        if loaded == 1:
            if problems:
                say("It does not load as given:" + "".join(f"\n  {one}" for one in problems))
                say("\nThe likeliest reading. Check it, since only you know what the axes mean:")
            _show_reading(outcome, typed | remedy, config)
        else:
            say("\nOther readings that load:\n" * (loaded == 2) + f"  {_title(outcome)}")
            say(f"    {command_line({'channel': 'file'} | typed | remedy)}")
    if dead_end and not loaded:
        raise dead_end


def _show_contents(key: str, path: str) -> int:
    """Print the file's entries, and return its size in bytes."""
    contents = open_file(path, f"channel.{key}")
    size = contents.path.stat().st_size
    order = ", shapes in MATLAB's order" * contents.matlab
    say(f"{path}: {size / 1e6:,.2f} MB{order}")
    table = Table("Name", "Holds", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("Mean power dB", "Peak dB", "Zeros", "Not finite"):
        table.add_column(heading, justify="right")
    entries = contents.entries()
    for name, kind in islice(entries.items(), LISTED_ENTRIES):
        cells = []
        array = contents.arrays.get(name)
        if array and math.prod(array.shape) == 1:
            kind = f"{array.take(np.arange(1), 0).item():g}"
        elif array:
            found = census(array)
            cells = [f"{found.mean_db:.1f}", f"{found.peak_db:.1f}"]
            cells += [f"{found.zeros:,}", f"{found.non_finite:,}"]
        table.add_row(Text(name), Text(kind), *cells)
    if len(entries) > LISTED_ENTRIES:
        table.add_row(f"and {len(entries) - LISTED_ENTRIES:,} more")
    print_table(table)
    return size


def _typed(config: Config, system: System) -> Overrides:
    """The overrides that give this job's `channel` and `system` in any other command."""
    defaults = option("channel", "file")
    typed = {f"channel.{k}": v for k, v in config["channel"].items() if v != defaults[k]}
    paper = asdict(System())
    return typed | {f"system.{k}": v for k, v in asdict(system).items() if v != paper[k]}


def _title(source: ChannelFile) -> str:
    dataset = source.datasets[0]
    return f"{dataset.name} as {dataset.downlink.reader.axes}"


def _show_reading(source: ChannelFile, overrides: Overrides, config: Config) -> None:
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
    with claim(config) as folder, atomic(folder / "angle_delay.png") as partial:
        _picture(source).savefig(partial, dpi=130)
    say(f"  Picture: {folder / 'angle_delay.png'}")
    say(f"  Overrides:\n    {command_line({'channel': 'file'} | overrides)}")


def _show_samples(dataset: Dataset) -> None:
    say(
        f"  Samples in {dataset.path.name}: {len(dataset.rows):,} usable of {dataset.count:,}; "
        f"{dataset.empty:,} all zero, {dataset.non_finite:,} not finite, "
        f"{dataset.duplicates:,} duplicates"
    )
    for name, link in zip(("Downlink", "Uplink"), dataset.links, strict=False):
        decibels = link.power_db[dataset.rows].astype(np.float64)
        low, median, high = np.percentile(decibels, [0, 50, 100])
        mean = high + 10 * math.log10(np.mean(10 ** ((decibels - high) / 10)))
        say(
            f"  {name} power per element: {low:.1f} to {high:.1f} dB, median {median:.1f} dB, "
            f"mean {mean:.1f} dB"
        )


def _picture(source: ChannelFile) -> Figure:
    """Two samples and the mean. A right reading is sparse in angle and in delay."""
    system, samples = source.system, source.whole()
    count = min(len(samples), max(2, PICTURED_ELEMENTS // math.prod(system.sample_shape)))
    rows = np.linspace(0, len(samples) - 1, count).astype(np.int64)
    places, basis = source.positions()[0][rows], DftBasis(system, oversampling=1)
    pair = samples.read(rows)
    links = {name: link for name, link in pair._asdict().items() if link is not None}
    figure = Figure(figsize=(11, 3.6 * len(links)), layout="constrained")
    panels = figure.subplots(len(links), 3, squeeze=False, sharey=True)
    for row, (name, channels) in zip(panels, links.items(), strict=True):
        rotation = torch.zeros(1, dtype=torch.int64)
        maps = power(basis.transform(unit_power(channels), rotation)).mean(1)
        titles = (f"sample {places[0]}", f"sample {places[-1]}", f"mean of {count:,}")
        for panel, title, values in zip(row, titles, (*maps[[0, -1]], maps.mean(0)), strict=True):
            decibels = (10 * (values / values.max()).log10()).clamp(min=-PICTURE_RANGE_DB)
            image = panel.imshow(
                decibels.numpy(),
                aspect="auto",
                interpolation="nearest",
                vmin=-PICTURE_RANGE_DB,
                vmax=0,
            )
            panel.set(title=f"{name.capitalize()}, {title}", xlabel="Delay")
            panel.locator_params(integer=True, min_n_ticks=1)
        planar = system.horizontal < system.antennas
        row[0].set_ylabel("Beam" + " (polarization, horizontal, vertical)" * planar)
    figure.colorbar(image, ax=panels, label="Power in dB, against each panel's peak")
    return figure
