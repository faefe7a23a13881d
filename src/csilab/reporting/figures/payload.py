"""SGCS and sum rate against the size of the report."""

from collections import defaultdict
from collections.abc import Sequence

from matplotlib.figure import Figure

from csilab.link import ROLES
from csilab.reporting.figures.style import (
    AXIS_LABELS,
    each_figure,
    legend,
    line,
    look,
    of_method,
    panels,
)
from csilab.reporting.means import Mean
from csilab.reporting.settings import Setting
from csilab.runs.jobs import Job

NAMES = {
    "antennas+type1+none": "Type I",
    "antennas+rel16+none": "Rel-16",
    "paired+rel17+none": "Rel-17, paired ports",
    "strongest+type2+none": "Type II of Ma et al.",
    "paired+type2+none": "Type II, paired ports",
    "cnn+type2+residual": "CNN ports and reconstructor",
    "cnn+evcsinet+none": "EVCsiNet, CNN's ports",
    "cnn+kmeans+none": "K-means, CNN's ports",
    "antennas+evcsinet+none": "Autoencoder of eigenvectors",
    "covariance+rel17+lmmse": "Rel-17, covariance ports",
}
BASELINES = ("strongest+type2+none", "paired+type2+none")


def draw(jobs: Sequence[Job]) -> dict[str, Figure]:
    return each_figure("payload", jobs, ("ports.count", "training", *ROLES), "bits", _figure)


def _figure(settings: list[Setting]) -> Figure:
    series: dict[str, list[tuple[float, Setting]]] = defaultdict(list)
    for setting in settings:
        for method in dict.fromkeys((setting.method, *BASELINES)):
            if size := of_method(setting, method, "bits"):
                series[method].append((size.value, setting))
    rated = all(of_method(setting, None, "sum_rate") for setting in settings)
    metrics = ("sgcs", "sum_rate") if rated else ("sgcs",)
    figure, row = panels(*[7.2 / len(metrics)] * len(metrics), height=4.4)
    for axes, metric in zip(row, metrics, strict=True):
        for place, method in enumerate(dict.fromkeys([*NAMES, *series])):
            means = [
                (b, m) for b, s in series.get(method, []) if (m := of_method(s, method, metric))
            ]
            # The line joins the sizes at which more bits buy more. The others stand alone.
            front, name = dict[float, Mean](), NAMES.get(method, method)
            for bits, mean in sorted(means, key=lambda point: (point[0], -point[1].value)):
                if all(mean.value > other.value for other in front.values()):
                    front[bits] = mean
                else:
                    line(axes, {bits: mean}, settings, "", **look(place))
            line(axes, front, settings, name, **look(place))
        axes.set(xlabel="Mean payload (bits)", ylabel=AXIS_LABELS[metric])
    legend(figure, settings, columns=3)
    return figure
