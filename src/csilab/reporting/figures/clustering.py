"""Figs. 2-4 of the clustering paper: rate against SNR, and the beams over the users' angles."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from csilab.channels.rays import array_response
from csilab.codebooks.beams.base import BeamCodebook
from csilab.codebooks.beams.dft import Dft
from csilab.errors import InputError
from csilab.phy.linalg import power
from csilab.reporting.costs import scored_link
from csilab.reporting.figures.series import each_figure
from csilab.reporting.figures.style import plain
from csilab.reporting.settings import Setting
from csilab.runs.jobs import Job

SNRS_DB = np.linspace(-10, 20, 13)
ANGLES_DEG = torch.linspace(0, 180, 1441)
DFT = "antennas+dft+none"


def rate_curve(job: Job, method: str) -> NDArray[np.float64]:
    """The mean rate at each of `SNRS_DB`.

    No beam depends on the SNR, so each sample's rate at the job's SNR gives its ‖Hw‖².
    """
    rates = job.samples(method)["rate"].astype(np.float64)
    snrs = 10 ** ((SNRS_DB - job.config["snr"]["downlink_db"]) / 10)
    return np.log2(1 + snrs[:, None] * (2**rates - 1)).mean(1)


def draw(jobs: Sequence[Job]) -> dict[str, Figure]:
    """One figure for each angle spread, with a panel for each size of array and of codebook."""
    spreads, figures = defaultdict(list), dict[str, Figure]()
    for job in jobs:
        _check(job)
        spreads[job.config["channel"]["spread_deg"]].append(job)
    sizes = ("system.horizontal", "codebook.bits")
    for spread, own in sorted(spreads.items()):
        figures |= each_figure(f"clustering_{spread:g}deg", sizes, [], _figure, own)
    return figures


def _check(job: Job) -> None:
    config = job.config
    if not (
        config["choices"]["channel"] == "rays"
        and config["snr"]["downlink_db"] is not None
        and not config["conditions"]["pilot_overhead"]
        and config["system"]["subbands"] == 1
        and {DFT, "perfect"} <= {row["method"] for row in job.rows}
    ):
        raise InputError(
            "figures=clustering needs a beam codebook on channel=rays, with one subband, "
            f"snr.downlink_db, no pilot overhead and the dft baseline, and {job.folder} differs"
        )


def _size(setting: Setting) -> tuple[int, int]:
    return setting.jobs[0].config["system"]["horizontal"], setting.rows()[0]["max_bits"]


def _figure(settings: list[Setting]) -> Figure:
    settings = sorted(settings, key=_size)
    shown = settings[len(settings) // 2].jobs[0]
    spread_deg = shown.config["channel"]["spread_deg"]
    figure = Figure((10, 5.6), layout="constrained")
    figure.suptitle(f"Angle spread {spread_deg:g}°")
    top, bottom = figure.subfigures(2, squeeze=False, height_ratios=[1.3, 1])[:, 0]
    panels = top.subplots(1, len(settings), sharey=True, squeeze=False)[0]
    for axes, setting in zip(panels, settings, strict=True):
        _rates(axes, setting.jobs)
        axes.set_title("Nt = {}, {} bits".format(*_size(setting)), fontsize="medium")
    panels[0].set_ylabel("Rate (bit/s/Hz)")
    panels[0].legend(fontsize="small")

    codebook = cast(BeamCodebook, scored_link(shown).codebook)
    users = shown.config["channel"]["start_rad"], spread_deg
    left, right = bottom.subplots(1, 2, sharey=True)
    _patterns(left, _name(shown), codebook, *users)
    _patterns(right, "dft", Dft(codebook.system, bits=codebook.bits), *users)
    left.set_ylabel("Gain on one ray")
    bottom.supxlabel("Angle from the array's axis (°), with the users' density in grey", size=10)
    return figure


def _name(job: Job) -> str:
    return plain(job.rows[0].get("name") or job.config["choices"]["codebook"])


def _rates(axes: Axes, jobs: list[Job]) -> None:
    for label, method, style in (
        ("eigen-beam", "perfect", "k:"),
        (_name(jobs[0]), jobs[0].rows[0]["method"], "C0-"),
        ("dft baseline", DFT, "C1--"),
    ):
        axes.plot(SNRS_DB, np.mean([rate_curve(j, method) for j in jobs], 0), style, label=label)
    axes.set(xlabel="SNR (dB)", xlim=(SNRS_DB[0], SNRS_DB[-1]))
    axes.grid(alpha=0.3)


def _patterns(
    axes: Axes, name: str, codebook: BeamCodebook, start_rad: float, spread_deg: float
) -> None:
    system = codebook.system
    rays = array_response(ANGLES_DEG.deg2rad(), system.horizontal, system.horizontal_spacing)
    columns = codebook.codewords.unflatten(1, (system.polarizations, system.horizontal, -1)).sum(3)
    gains = power(columns @ rays.T).sum(1) / system.elements
    # A linear array cannot tell φ from −φ, so the users fold onto 0° to 180°.
    users = math.degrees(start_rad) + np.linspace(0, spread_deg, 36_000)
    density, edges = np.histogram(np.abs((users + 180) % 360 - 180), 180, (0, 180))
    axes.stairs(density / density.max(), edges, fill=True, color="0.85")
    axes.plot(ANGLES_DEG, gains.T, linewidth=0.8)
    axes.set(xlim=(0, 180), ylim=(0, 1.05))
    axes.set_title(f"{name}: {len(gains)} beams, Nt = {system.horizontal}", fontsize="medium")
