"""The figures that any run or sweep gets: its scores, its curves and its users' distribution."""

from collections import defaultdict

import numpy as np
from matplotlib.figure import Figure

from csilab.reporting.figures.style import (
    AXIS_LABELS,
    curve,
    dots,
    legend,
    line,
    look,
    of_method,
    panels,
    plain,
)
from csilab.reporting.formats import NUMBER
from csilab.reporting.means import Mean
from csilab.reporting.settings import Setting, label
from csilab.reporting.tables import user_metric

STAGES = {
    "selector": ("port_power", "loss"),
    "codebook": ("loss",),
    "reconstructor": ("sum_rate", "sgcs"),
    "sum_rate": ("sum_rate",),
}
"""The validation metrics to draw for each stage; the first that it has."""

BASELINES = (
    "strongest+type2+none",
    "paired+type2+none",
    "wiener+type2+none",
    "antennas+rel16+none",
    "antennas+dft+none",
)
MOST_CURVES = 40


def overview(settings: list[Setting]) -> dict[str, Figure]:
    figures = {"scores": _scores(settings)}
    if len(settings) <= MOST_CURVES:
        figures["users"] = _users(settings)
        for stage, metrics in STAGES.items():
            if figure := _curves(settings, stage, metrics):
                figures[f"curves_{stage}"] = figure
    return figures


def _legend_size(labels: list[str], width: float) -> tuple[int, float]:
    """How many columns of these labels fit in `width` inches, and the height that they take."""
    columns = max(1, int(width / (0.7 + 0.07 * max(map(len, labels)))))
    return columns, 0.3 + 0.19 * -(-len(labels) // columns)


def _axis_key(settings: list[Setting]) -> str | None:
    """The numeric key with the most values."""
    counts = {
        key: len({setting.values[key] for setting in settings})
        for key in settings[0].values
        if all(NUMBER.fullmatch(setting.values[key]) for setting in settings)
    }
    return max(counts, key=counts.__getitem__) if max(counts.values(), default=0) > 1 else None


def _scores(settings: list[Setting]) -> Figure:
    rated = all(of_method(setting, None, "sum_rate") for setting in settings)
    metrics = ("sgcs", "sum_rate") if rated else ("sgcs",)
    if (key := _axis_key(settings)) is not None:
        return _against(settings, key, metrics)
    entries = [(s.label, s, s.method, place) for place, s in enumerate(settings)]
    shown: list[tuple[str, Setting, str, int | None]] = list(entries)
    first = settings[0]
    for method in first.methods[1:]:
        if all(of_method(s, method, "sgcs") == of_method(first, method, "sgcs") for s in settings):
            shown += [(method, first, method, None)] * (method != "perfect")
    longest = max(len(name) for name, *_ in shown)
    width = (5.4 + 0.07 * longest) / len(metrics)
    figure, row = panels(*[width] * len(metrics), height=1.1 + 0.22 * len(shown))
    for axes, metric in zip(row, metrics, strict=True):
        dots(axes, [(name, of_method(s, m, metric), p) for name, s, m, p in shown], settings)
        axes.set_xlabel(AXIS_LABELS[metric])
        axes.tick_params(labelleft=axes is row[0])
    legend(figure, settings)
    return figure


def _against(settings: list[Setting], key: str, metrics: tuple[str, ...]) -> Figure:
    groups: dict[str, dict[float, Setting]] = defaultdict(dict)
    for setting in settings:
        rest = {name: value for name, value in setting.values.items() if name != key}
        groups[label(rest)][float(setting.values[key])] = setting
    series: dict[str, dict[str, dict[float, Mean | None]]] = {}
    for method in (None, *BASELINES):
        found: dict[str, dict[str, dict[float, Mean | None]]] = {}
        for others, group in groups.items():
            points = {m: {x: of_method(s, method, m) for x, s in group.items()} for m in metrics}
            if method is None:
                series[others or next(iter(group.values())).method] = points
            elif any(points["sgcs"].values()) and points not in (*series.values(), *found.values()):
                found[others] = points
        for others, points in found.items():
            series[f"{method}, {others}" if len(found) > 1 else str(method)] = points
    columns, height = _legend_size(list(series), 7.2)
    figure, row = panels(*[7.2 / len(metrics)] * len(metrics), height=3.1 + height)
    values = [x for group in groups.values() for x in group]
    for axes, metric in zip(row, metrics, strict=True):
        for place, (name, points) in enumerate(series.items()):
            style = "-" if place < len(groups) else "--"
            line(axes, points[metric], settings, name, linestyle=style, **look(place))
        axes.set(xlabel=plain(key), ylabel=AXIS_LABELS[metric])
        if min(values) > 0 and max(values) >= 30 * min(values):
            axes.set_xscale("log")
    legend(figure, settings, columns)
    return figure


def _curves(settings: list[Setting], stage: str, metrics: tuple[str, ...]) -> Figure | None:
    """One panel for each metric, since a CNN is judged by port power and a covariance by loss."""
    trained = []
    for setting in settings:
        names = {name for point in setting.jobs[0].curves(stage) for name in point}
        if metric := next((m for m in metrics if {"epoch", f"val_{m}"} <= names), None):
            trained.append((setting, metric))
    if not trained:
        return None
    shown = list(dict.fromkeys(metric for _, metric in trained))
    columns, height = _legend_size([setting.label for setting, _ in trained], 6)
    figure, row = panels(*[6 / len(shown)] * len(shown), height=3.2 + height)
    for place, (setting, metric) in enumerate(trained):
        axes = row[shown.index(metric)]
        curve(axes, setting, stage, f"val_{metric}", setting.label, place)
        axes.set_ylabel(f"{AXIS_LABELS[metric]}, validation")
    legend(figure, settings, columns)
    return figure


def _users(settings: list[Setting]) -> Figure:
    """Each link's users, over all seeds. One setting alone stands beside its baselines."""
    metric, first = user_metric(settings), settings[0]
    shown = {setting.label: (setting, setting.method) for setting in settings}
    if len(settings) == 1:
        shown = {method: (first, method) for method in first.methods}
    columns, height = _legend_size(list(shown), 6)
    figure, (axes,) = panels(6, height=3.1 + height)
    shares = np.linspace(0, 1, 201)
    for place, (name, (setting, method)) in enumerate(shown.items()):
        values = [each[metric] for job in setting.jobs if (each := job.samples(method))]
        quantiles, style = np.quantile(np.concatenate(values), shares), ("-", "--", ":", "-.")
        axes.plot(quantiles, shares, style[place // 10 % 4], label=plain(name), linewidth=1.2)
    axes.set(xlabel=AXIS_LABELS[metric], ylabel="Share of users below", ylim=(0, 1))
    figure.legend(loc="outside lower center", ncols=columns, frameon=False, fontsize="small")
    return figure
