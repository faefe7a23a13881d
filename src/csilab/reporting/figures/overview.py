"""The figures that any run or sweep gets: its scores, its curves and its users' distribution."""

import re

import numpy as np
from matplotlib.figure import Figure

from csilab.reporting.collect import stages
from csilab.reporting.figures.plots import curve, distribution, dots, finish, lines, score_metrics
from csilab.reporting.figures.series import BOUNDS, MINOR, series
from csilab.reporting.figures.style import AXIS_LABELS, CHARACTER_INCHES, panels
from csilab.reporting.formats import NUMBER
from csilab.reporting.rows import curve_means, metric_mean, name_of
from csilab.reporting.settings import Setting
from csilab.reporting.tables import title, user_metric, user_values

CURVE_METRICS = ("port_power", "sum_rate", "sgcs", "loss")
"""A stage's curve shows the first of these that it was validated by."""

MOST_CURVES = 40


def overview(settings: list[Setting]) -> dict[str, Figure]:
    """Each figure under the name of its file."""
    counts = {
        key: len({setting.values[key] for setting in settings})
        for key in settings[0].values
        if all(NUMBER.fullmatch(setting.values[key]) for setting in settings)
    }
    if max(counts.values(), default=0) > 1:
        figures = {"scores": _scores_against(settings, max(counts, key=counts.__getitem__))}
    else:
        figures = {"scores": _scores(settings)}
    if len(settings) <= MOST_CURVES:
        figures["users"] = _users(settings)
        for stage in dict.fromkeys(name for s in settings for name in stages(s.jobs[0])):
            if figure := _curves(settings, stage):
                figures["curves_" + re.sub(r"\W", "_", stage)] = figure
    return figures


def _scores(settings: list[Setting]) -> Figure:
    shown, metrics = series(settings, lambda *_: 0, (), BOUNDS), score_metrics(settings)
    width = 5.4 + CHARACTER_INCHES * max(len(each.label) for each in shown)
    figure, row = panels(len(metrics), width, 0.7 + 0.22 * len(shown))
    for axes, metric in zip(row, metrics, strict=True):
        dots(
            axes,
            [(s.label, metric_mean(s.points[0][1], metric), s.is_link) for s in shown],
            settings,
        )
        axes.set_xlabel(AXIS_LABELS[metric])
        axes.tick_params(labelleft=axes is row[0])
    return finish(figure, settings, BOUNDS)


def _scores_against(settings: list[Setting], key: str) -> Figure:
    shown = series(settings, lambda setting, _: float(setting.values[key]), (key,), MINOR)
    figure = lines(settings, shown, score_metrics(settings), key)
    values = [float(setting.values[key]) for setting in settings]
    if min(values) > 0 and max(values) >= 30 * min(values):
        for axes in figure.axes:
            axes.set_xscale("log")
    return finish(figure, settings, MINOR)


def _curves(settings: list[Setting], stage: str) -> Figure | None:
    """One panel for each metric, since a CNN is judged by port power and a covariance by loss."""
    judged = [
        next((m for m in CURVE_METRICS if curve_means(s.jobs, stage, m)), "") for s in settings
    ]
    if not (shown := list(dict.fromkeys(filter(None, judged)))):
        return None
    figure, row = panels(len(shown), 6)
    for place, (setting, metric) in enumerate(zip(settings, judged, strict=True)):
        if metric:
            curve(row[shown.index(metric)], setting, stage, metric, title(setting), place)
    return finish(figure, settings)


def _users(settings: list[Setting]) -> Figure:
    """Each link's users, over all seeds. One setting alone stands beside its baselines."""
    metric, first = user_metric(settings), settings[0]
    shown = [(title(setting), setting, setting.method) for setting in settings]
    if len(settings) == 1:
        shown = [(name_of(first.rows(method)[0]), first, method) for method in first.methods]
    pooled = [(name, np.concatenate(user_values(s, method, metric))) for name, s, method in shown]
    return distribution(pooled, metric)
