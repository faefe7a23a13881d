"""The pictures that every run leaves in its folder."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from csilab.link import FeedbackLink
from csilab.phy.air import Batch
from csilab.phy.dft import DftBasis
from csilab.phy.linalg import power, unit_power
from csilab.phy.ports import DftPorts
from csilab.runs.jobs import Samples

RANGE_DB = 35


@torch.no_grad()
def _ports(link: FeedbackLink, batch: Batch) -> Figure:
    """The first user's angle-delay maps, with the chosen ports ringed where they are DFT ports."""
    selection, _, estimate, *_ = link(batch)
    ports = selection.ports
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


def _distribution(samples: dict[str, Samples]) -> Figure:
    rated = "user_rate" in next(iter(samples.values()))
    figure = Figure((8, 4.2))
    figure.subplots_adjust(left=0.08, right=0.68, bottom=0.12, top=0.96)
    axes, shares = figure.subplots(), np.linspace(0, 1, 201)
    for place, (name, metrics) in enumerate(samples.items()):
        quantiles = np.quantile(metrics["user_rate" if rated else "sgcs"], shares)
        style = "-" if place < 10 else "--"
        axes.plot(quantiles, shares, style, label=name, linewidth=1 if place else 2.5)
    axes.set(xlabel="A user's rate in bit/s/Hz" if rated else "SGCS", ylabel="Share of users")
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure


def run_figures(
    folder: Path, link: FeedbackLink, batch: Batch, samples: dict[str, Samples]
) -> list[Path]:
    figures = {"ports.png": _ports(link, batch), "distribution.png": _distribution(samples)}
    for name, figure in figures.items():
        figure.savefig(folder / name, dpi=110)
    return [folder / name for name in figures]
