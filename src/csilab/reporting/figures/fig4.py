"""Fig. 4 of Ma et al.: the reconstructor's sum rate by epoch, for each weight w of its shortcut."""

import re
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from csilab.errors import InputError
from csilab.reporting.figures.style import curve, dots, each_figure, legend, panels
from csilab.reporting.means import Mean, curve_means, metric_mean
from csilab.reporting.settings import Setting
from csilab.runs.jobs import Job

AMPLITUDE = re.compile(r"mean amplitude is ([\d.]+)")


def draw(jobs: Sequence[Job]) -> dict[str, Figure]:
    for job in jobs:
        if not job.curves("reconstructor"):
            raise InputError(
                f"figures=fig4 needs a trained reconstructor, and {job.folder} has none"
            )
    return each_figure("fig4", jobs, ("shortcut",), "sum_rate", _figure)


def _name(setting: Setting) -> str:
    weight = setting.jobs[0].config["shortcut"]["w"]
    if weight != "auto":
        return "No shortcut" if weight is None else f"w = {weight:g}"
    notes = " ".join(note for job in setting.jobs for note in job.metrics["notes"])
    amplitudes = [float(found) for found in AMPLITUDE.findall(notes)]
    return f"w = {np.mean(amplitudes):.3f} (auto)" if amplitudes else "w = auto"


def _gain(setting: Setting) -> Mean | None:
    """The link over the same link with no reconstructor, on the same drops, in percent."""
    rows = setting.rows(f"{setting.method.rpartition('+')[0]}+none")
    if (ratio := metric_mean(rows, "link_ratio")) is None:
        return None
    seeds, samples = (half and 100 * half for half in (ratio.over_seeds, ratio.over_samples))
    return Mean(100 * (ratio.value - 1), seeds, samples, ratio.seeds)


def _figure(settings: list[Setting]) -> Figure:
    figure, (left, right) = panels(4.1, 3.1, height=3.9)
    for place, setting in enumerate(settings):
        # The seeds differ mostly in their selector, which all w share: bands would hide the curves.
        curve(left, setting, "reconstructor", "val_sum_rate", _name(setting), place, band=False)
    left.set_ylabel("Sum rate (bit/s/Hz), validation")
    dots(right, [(_name(s), _gain(s), place) for place, s in enumerate(settings)], settings)
    right.axvline(0, color="0.4", linewidth=0.8)
    right.set_xlabel("Gain in sum rate (%), test")
    _zoom(figure, settings)
    legend(figure, settings, columns=3)
    return figure


def _zoom(figure: Figure, settings: list[Setting]) -> None:
    """Keep the gains of a few percent readable beside a variant that loses half the rate."""
    left, right = figure.axes
    curves = [
        [m.value for m in curve_means(s.jobs, "reconstructor", "val_sum_rate")] for s in settings
    ]
    best, start = max(map(max, curves)), max(values[0] for values in curves)
    span = max(best - start, 0.01 * best)
    low, high = left.get_ylim()
    left.set_ylim(max(low, start - 1.5 * span), min(high, best + span))
    for line in left.lines:
        if np.max(line.get_ydata()) < left.get_ylim()[0]:
            line.set_label(f"{line.get_label()} (off the scale)")
    if right.get_xlim()[0] < -20:
        right.set_xscale("symlog", linthresh=5)
        low, high = right.get_xlim()
        ticks = [tick for tick in (-50, -5, 0, 5, 50) if low <= tick <= high]
        right.set_xticks(ticks, [f"{tick}".replace("-", "−") for tick in ticks])
