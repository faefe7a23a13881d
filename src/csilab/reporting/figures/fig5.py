"""Fig. 5 of Ma et al.: sum rate against the number of ports, for each way to feed back."""

from collections import defaultdict
from collections.abc import Sequence

from matplotlib.figure import Figure

from csilab.link import ROLES
from csilab.reporting.figures.style import each_figure, legend, line, look, of_method, panels
from csilab.reporting.means import Mean
from csilab.reporting.settings import Setting
from csilab.runs.jobs import Job

NAMES = {
    "cnn+type2+residual": "Proposed link",
    "cnn+type2+none": "Type II, CNN's ports",
    "cnn+evcsinet+none": "EVCsiNet, CNN's ports",
    "strongest+type2+none": "Type II",
    "paired+type2+none": "Paired",
    "wiener+type2+none": "Wiener",
    "antennas+rel16+none": "Rel-16, within the same bits",
}
OMITTED_BY_THE_PAPER = list(NAMES.values())[-3:]


def draw(jobs: Sequence[Job]) -> dict[str, Figure]:
    return each_figure("fig5", jobs, ("ports.count", *ROLES), "sum_rate", _figure)


def _figure(settings: list[Setting]) -> Figure:
    figure, (axes,) = panels(5.2, height=4.4)
    series: dict[str, dict[float, Mean | None]] = defaultdict(dict)
    for setting in sorted(settings, key=lambda setting: len(setting.jobs)):
        # A tuned part, such as codebook.width=64,256, makes a series of its own.
        tuned = [
            f"{k}={v}"
            for k, v in setting.values.items()
            if v and k.split(".")[0] in ROLES and "." in k
        ]
        for method in setting.methods:
            if method in NAMES or method == setting.method:
                name = ", ".join([NAMES.get(method, method), *tuned])
                series[name][setting.rows()[0]["ports"]] = of_method(setting, method, "sum_rate")
    order = [*(name for name in NAMES.values() if name in series), *series]
    for place, name in enumerate(dict.fromkeys(order)):
        style = "--" if name in OMITTED_BY_THE_PAPER else "-"
        line(axes, series[name], settings, name, linestyle=style, **look(place))
    counts = sorted({count for points in series.values() for count in points})
    axes.set(xlabel="Ports, P", ylabel="Sum rate (bit/s/Hz)", xticks=counts)
    legend(figure, settings, columns=3)
    return figure
