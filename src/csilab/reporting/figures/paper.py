"""Figs. 2 to 5 of Ma et al., and the scores against the size of the report."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from csilab.errors import InputError
from csilab.link import ROLES
from csilab.reporting.figures.plots import curve, dots, finish, lines, score_metrics
from csilab.reporting.figures.series import BOUNDS, MINOR, each_figure, series
from csilab.reporting.figures.style import panels
from csilab.reporting.rows import Mean, curve_means, metric_mean
from csilab.reporting.settings import Setting
from csilab.reporting.tables import title
from csilab.runs.jobs import Row

NAMES = {
    "antennas+type1+none": "Type I",
    "antennas+rel16+none": "Rel-16",
    "antennas+evcsinet+none": "Autoencoder of eigenvectors",
    "strongest+type2+none": "Type II of Ma et al.",
    "oracle+type2+none": "Type II, clean uplink",
    "paired+type2+none": "Type II, paired ports",
    "static+type2+none": "Type II, static ports",
    "wiener+type2+none": "Type II, Wiener's ports",
    "cnn+type2+none": "Type II, CNN's ports",
    "cnn+type2+residual": "CNN ports and reconstructor",
    "cnn+evcsinet+none": "EVCsiNet, CNN's ports",
    "cnn+kmeans+none": "K-means, CNN's ports",
    "paired+rel17+none": "Rel-17, paired ports",
    "covariance+rel17+lmmse": "Rel-17, covariance ports",
}
"""What the legends call a method that the user has not named."""

AMPLITUDE = re.compile(r"mean amplitude is ([\d.]+)")


def _fig2(settings: list[Setting]) -> Figure:
    """The selector's port power by epoch, for each padding and loss."""
    figure, (left, right) = panels(2, 8)
    for place, setting in enumerate(settings):
        curve(left, setting, "selector", "port_power", title(setting), place)
    trained = [value for line in left.lines for value in np.asarray(line.get_ydata())[1:]]
    if len(set(trained)) > 1:
        # The untrained epoch 0 would squeeze the rest into a line.
        margin = 0.08 * (max(trained) - min(trained))
        left.set_ylim(min(trained) - margin, max(trained) + margin)
    # The baselines have no validation score, so they stand beside the test scores alone.
    tested = [(title(s), s.rows(), True) for s in settings]
    shown = series(settings, lambda _, rows: rows[0]["port_power"], (), BOUNDS, NAMES)
    tested += [(each.label, each.points[0][1], False) for each in shown if not each.is_link]
    dots(right, [(n, metric_mean(rows, "port_power"), own) for n, rows, own in tested], settings)
    right.set_xlabel("Port power, test")
    return finish(figure, settings, BOUNDS)


def _sum_rates(settings: list[Setting], key: str, x_label: str, hidden: Sequence[str]) -> Figure:
    """Figs. 3 and 5: the sum rate against one key."""
    group, name = key.split(".")
    shown = series(settings, lambda s, _: s.jobs[0].config[group][name], (key,), hidden, NAMES)
    figure = lines(settings, shown, ["sum_rate"], x_label)
    figure.axes[0].set_xticks(sorted({x for each in shown for x, _ in each.points}))
    return finish(figure, settings, hidden)


def _fig4(settings: list[Setting]) -> Figure:
    """The reconstructor's sum rate by epoch, for each weight w of its shortcut."""
    figure, (left, right) = panels(2)
    for place, setting in enumerate(settings):
        if not curve_means(setting.jobs, "reconstructor", "sum_rate"):
            folder = setting.jobs[0].folder
            raise InputError(f"figures=fig4 needs a trained reconstructor, and {folder} has none")
        # The seeds differ mostly in their selector, which all w share: bands would hide the curves.
        curve(left, setting, "reconstructor", "sum_rate", _shortcut(setting), place, band=False)
    dots(right, [(_shortcut(setting), _gain(setting), True) for setting in settings], settings)
    right.axvline(0, color="0.4", linewidth=0.8)
    right.set_xlabel("Gain in sum rate (%), test")
    _zoom(left, right)
    return finish(figure, settings)


def _shortcut(setting: Setting) -> str:
    if (weight := setting.jobs[0].config["shortcut"]["w"]) != "auto":
        return title(setting, "No shortcut" if weight is None else f"w = {weight:g}")
    notes = " ".join(note for job in setting.jobs for note in job.metrics["notes"])
    amplitudes = [float(found) for found in AMPLITUDE.findall(notes)]
    return title(setting, f"w = {np.mean(amplitudes):.3f} (auto)" if amplitudes else "w = auto")


def _gain(setting: Setting) -> Mean | None:
    """The link over the same link with no reconstructor, on the same drops, in percent."""
    ratio = metric_mean(setting.rows(f"{setting.method.rpartition('+')[0]}+none"), "link_ratio")
    return ratio and Mean(100 * (ratio.value - 1), *(half and 100 * half for half in ratio[1:]))


def _zoom(left: Axes, right: Axes) -> None:
    """Keep the gains of a few percent readable beside a variant that loses half the rate."""
    curves = [np.asarray(line.get_ydata()) for line in left.lines]
    best, start = max(map(max, curves)), max(values[0] for values in curves)
    span = max(best - start, 0.01 * best)
    low, high = left.get_ylim()
    left.set_ylim(max(low, start - 1.5 * span), min(high, best + span))
    for line, values in zip(left.lines, curves, strict=True):
        if max(values) < left.get_ylim()[0]:
            line.set_label(f"{line.get_label()} (off the scale)")
    if right.get_xlim()[0] < -20:
        right.set_xscale("symlog", linthresh=5)
        low, high = right.get_xlim()
        ticks = [tick for tick in (-50, -5, 0, 5, 50) if low <= tick <= high]
        right.set_xticks(ticks, [f"{tick}".replace("-", "−") for tick in ticks])


def _payload(settings: list[Setting]) -> Figure:
    """SGCS and sum rate against bits. Each line joins a method's best settings at one rank."""

    def bits(_: Setting, rows: list[Row]) -> float | None:
        return mean.value if (mean := metric_mean(rows, "bits")) else None

    shown = series(settings, bits, list(settings[0].values), MINOR, NAMES)
    figure = lines(settings, shown, score_metrics(settings), "Mean payload (bits)", best_only=True)
    return finish(figure, settings, MINOR)


_fig3 = partial(_sum_rates, key="snr.db", x_label="Uplink SNR (dB)", hidden=BOUNDS)
_fig5 = partial(_sum_rates, key="ports.count", x_label="Ports, P", hidden=MINOR)

DRAWERS = {
    "fig2": partial(each_figure, "fig2", ("padding", "loss"), ["port_power"], _fig2),
    "fig3": partial(each_figure, "fig3", ("snr.db",), ["snr_db", "sum_rate"], _fig3),
    "fig4": partial(each_figure, "fig4", ("shortcut",), ["sum_rate"], _fig4),
    "fig5": partial(each_figure, "fig5", ("ports.count", *ROLES), ["sum_rate"], _fig5),
    "payload": partial(
        each_figure, "payload", ("ports.count", "point", "training", *ROLES), ["bits"], _payload
    ),
}
"""Each takes the jobs. It names the keys that may vary in one figure, and the metrics needed."""
