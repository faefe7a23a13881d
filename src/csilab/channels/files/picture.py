"""A picture of stored channels in angle and delay, by which to judge how they were read."""

import math

import numpy as np
import torch
from matplotlib.figure import Figure

from csilab.channels.base import Stored
from csilab.phy.dft import DftBasis
from csilab.phy.linalg import power, unit_power

PICTURED_ELEMENTS = 1 << 21
RANGE_DB = 40


def picture(source: Stored) -> Figure:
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
            decibels = (10 * (values / values.max()).log10()).clamp(min=-RANGE_DB).numpy()
            image = panel.imshow(
                decibels, aspect="auto", interpolation="nearest", vmin=-RANGE_DB, vmax=0
            )
            panel.set(title=f"{name.capitalize()}, {title}", xlabel="Delay")
            panel.locator_params(integer=True, min_n_ticks=1)
        planar = system.horizontal < system.antennas
        row[0].set_ylabel("Beam" + " (polarization, horizontal, vertical)" * planar)
    figure.colorbar(image, ax=panels, label="Power in dB, against each panel's peak")
    return figure
