"""What the figures of a report share: their size, their labels and their intervals."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from csilab.errors import InputError
from csilab.reporting.means import Mean, curve_means, metric_mean
from csilab.reporting.settings import Setting, split
from csilab.runs.jobs import Job

AXIS_LABELS = {
    "sum_rate": "Sum rate (bit/s/Hz)",
    "sgcs": "SGCS",
    "port_power": "Port power",
    "loss": "Loss",
    "user_rate": "One user's rate (bit/s/Hz)",
}
MARKERS = "osD^vP*X"


def plain(text: str) -> str:
    """Text that matplotlib neither reads as a formula nor hides from a legend."""
    text = "".join(c if c.isprintable() else " " for c in text).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def look(place: int) -> dict[str, str]:
    """A color and a marker, so that curves also differ in a black-and-white print."""
    return {"color": f"C{place % 10}", "marker": MARKERS[place % len(MARKERS)]}


def panels(*widths: float, height: float = 3.6) -> tuple[Figure, list[Axes]]:
    """A row of panels, with widths in inches."""
    figure = Figure((sum(widths), height), layout="constrained")
    row = list(figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0])
    for axes in row:
        axes.grid(alpha=0.3)
        axes.set_axisbelow(True)
    return figure, row


def half_width(mean: Mean, settings: Iterable[Setting]) -> float:
    """A figure has one kind of interval: over seeds if any of its settings has several."""
    seeded = any(len(setting.jobs) > 1 for setting in settings)
    return (mean.over_seeds if seeded else mean.over_samples) or 0.0


def legend(figure: Figure, settings: Sequence[Setting], columns: int = 2) -> None:
    """Each label of the panels once, below the figure, headed by what the intervals are."""
    handles = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    fewest, most = (extreme(len(s.jobs) for s in settings) for extreme in (min, max))
    seeds = f"{most}" if fewest == most else f"{fewest} to {most}"
    title = f"Mean and 95 % interval over {seeds} seeds, on one test set"
    figure.legend(
        list(handles.values()),
        list(handles),
        loc="outside lower center",
        ncols=columns,
        title=title if most > 1 else "One seed; a bar is a 95 % interval over test samples",
        frameon=False,
        fontsize="small",
        title_fontsize="small",
    )


def line(
    axes: Axes,
    points: Mapping[float, Mean | None],
    settings: Sequence[Setting],
    label: str,
    **style: object,
) -> None:
    """Means with error bars, in the order of x. A series with no point draws nothing."""
    if kept := {x: mean for x in sorted(points) if (mean := points[x]) is not None}:
        values = [mean.value for mean in kept.values()]
        halves = [half_width(mean, settings) for mean in kept.values()]
        style = {"capsize": 2, "markersize": 4, "linewidth": 1.3} | style
        axes.errorbar(list(kept), values, halves, label=plain(label), **style)  # type: ignore[arg-type]


def curve(
    axes: Axes, setting: Setting, stage: str, name: str, label: str, place: int, band: bool = True
) -> None:
    """A validation curve by epoch, with a band over the seeds. Epoch 0 is untrained."""
    if means := curve_means(setting.jobs, stage, name):
        values = np.array([mean.value for mean in means])
        halves = band * np.array([mean.over_seeds or 0.0 for mean in means])
        epochs, style = np.arange(len(means)), look(place)
        every = max(1, len(means) // 10)
        axes.plot(epochs, values, label=plain(label), markersize=4, markevery=every, **style)  # type: ignore[arg-type]
        axes.fill_between(
            epochs, values - halves, values + halves, color=style["color"], alpha=0.15, lw=0
        )
    axes.set_xlabel("Epoch")
    axes.locator_params("x", integer=True)


def dots(
    axes: Axes, means: Sequence[tuple[str, Mean | None, int | None]], settings: Sequence[Setting]
) -> None:
    """One labelled row for each mean, in the look of its place, or grey for a baseline."""
    kept = [(name, mean, place) for name, mean, place in means if mean is not None]
    for row, (_, mean, place) in enumerate(kept):
        style = {"color": "0.4", "marker": "o"} if place is None else look(place)
        axes.errorbar(mean.value, row, xerr=half_width(mean, settings), capsize=2, ms=4, **style)  # type: ignore[arg-type]
    axes.set_yticks(range(len(kept)), [plain(name) for name, _, _ in kept], fontsize="small")
    axes.set_ylim(len(kept) - 0.5, -0.5)
    axes.locator_params("x", nbins=4)


def of_method(setting: Setting, method: str | None, metric: str) -> Mean | None:
    return metric_mean(setting.rows(method), metric)


def each_figure(
    name: str,
    jobs: Sequence[Job],
    drawn: Sequence[str],
    metric: str,
    figure_of: Callable[[list[Setting]], Figure],
) -> dict[str, Figure]:
    """One figure for each value of the keys that vary beside `drawn`, which are never averaged."""
    for job in jobs:
        if job.rows[0].get(metric) is None:
            raise InputError(f"figures={name} needs {metric}, and {job.folder} has none")
    parts, figures = split(jobs, drawn), {}
    for number, (title, settings) in enumerate(parts.items(), 1):
        figure = figures[f"{name}_{number}" if len(parts) > 1 else name] = figure_of(settings)
        if title:
            figure.suptitle(plain(title), fontsize="medium", wrap=True)
    return figures


def save(figure: Figure, folder: Path, name: str) -> None:
    logging.getLogger("fontTools").setLevel(logging.WARNING)
    # Publishers refuse the Type 3 fonts that matplotlib embeds by default.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(folder / f"{name}.png", dpi=200)
        figure.set_layout_engine("none")
        figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
