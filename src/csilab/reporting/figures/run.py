"""The pictures that every run leaves in its folder."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from csilab.link import FeedbackLink
from csilab.phy.air import Batch
from csilab.phy.blocks import windowed
from csilab.phy.dft import DftBasis
from csilab.phy.linalg import power, unit_power
from csilab.phy.ports import DftPorts
from csilab.reporting.figures.plots import distribution
from csilab.reporting.figures.style import save
from csilab.runs.jobs import Samples

RANGE_DB = 35


@torch.no_grad()
def _ports(link: FeedbackLink, batch: Batch) -> Figure:
    """The first user's angle-delay maps, with the chosen ports ringed where they are DFT ports."""
    selection, _, estimate, *_ = link(batch)
    ports, batch = selection.ports, batch.on_subbands()
    estimate = windowed(estimate, link.system.subbands)
    if isinstance(ports, DftPorts):
        basis, rotation = ports.basis, ports.rotation[:1]
    else:
        basis, rotation = DftBasis(link.system, 1).to(estimate.device), ports.groups.new_zeros(1)
    maps = {"Downlink": batch.downlink, "Estimate": estimate}
    if link.needs_uplink and batch.uplink is not None:
        maps = {"Noisy uplink": batch.uplink.channel} | maps
    figure = Figure((2.3 * len(maps) + 1, 5))
    panels = figure.subplots(1, len(maps), sharey=True)
    for axes, (title, channel) in zip(panels, maps.items(), strict=True):
        powers = power(basis.transform(unit_power(channel[:1]), rotation))[0].sum(0)
        decibels = (10 * (powers / powers.max()).log10()).clamp(min=-RANGE_DB).cpu().numpy()
        image = axes.imshow(decibels, vmin=-RANGE_DB, vmax=0, aspect="auto", interpolation="none")
        if isinstance(ports, DftPorts):
            beams, delays = np.divmod(ports.indices[0].cpu().numpy(), link.system.subbands)
            axes.scatter(delays, beams, s=36, facecolors="none", edgecolors="red")
        axes.set(title=title, xlabel="Delay")
        axes.locator_params(integer=True, min_n_ticks=1)
    panels[0].set_ylabel("Beam (polarization, horizontal, vertical)")
    figure.colorbar(image, ax=list(panels), label="Power in dB")
    chosen = f", with its {ports.count} ports ringed" if isinstance(ports, DftPorts) else ""
    figure.suptitle(f"The first test user{chosen}")
    return figure


def run_figures(
    folder: Path, link: FeedbackLink, batch: Batch, samples: dict[str, Samples]
) -> list[Path]:
    """Draw the first user's ports and all users' distribution. The keys of `samples` are labels."""
    metric = "user_rate" if all("user_rate" in each for each in samples.values()) else "sgcs"
    users = distribution([(name, each[metric]) for name, each in samples.items()], metric)
    figures = {folder / "ports.png": _ports(link, batch), folder / "distribution.png": users}
    for path, figure in figures.items():
        save(figure, path, dpi=110)
    return list(figures)
