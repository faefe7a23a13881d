"""Fig. 2 of Ma et al.: the selector's port power by epoch, for each padding and loss."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from csilab.reporting.figures.style import curve, dots, each_figure, legend, of_method, panels
from csilab.reporting.means import curve_means
from csilab.reporting.settings import Setting
from csilab.runs.jobs import Job

BASELINES = {
    "strongest": "Type II",
    "paired": "Paired",
    "wiener": "Wiener",
    "oracle": "Clean uplink",
}


def draw(jobs: Sequence[Job]) -> dict[str, Figure]:
    return each_figure("fig2", jobs, ("padding", "loss"), "port_power", _figure)


def _name(setting: Setting) -> str:
    choices = setting.jobs[0].config["choices"]
    more = [
        f"{k}={v}" for k, v in setting.values.items() if v and k.startswith(("loss.", "padding."))
    ]
    return ", ".join([choices["padding"], choices["loss"], *more])


def _figure(settings: list[Setting]) -> Figure:
    # The baselines have no validation score, so they stand beside the test scores alone.
    figure, (left, right) = panels(4.2, 3.0)
    for place, setting in enumerate(settings):
        curve(left, setting, "selector", "val_port_power", _name(setting), place)
    trained = [
        m.value for s in settings for m in curve_means(s.jobs, "selector", "val_port_power")[1:]
    ]
    if len(set(trained)) > 1:
        # The untrained epoch 0 would squeeze the rest into a line.
        margin = 0.08 * (max(trained) - min(trained))
        left.set_ylim(min(trained) - margin, max(trained) + margin)
    left.set_ylabel("Port power, validation")
    codebook = settings[0].jobs[0].config["choices"]["codebook"]
    links = [(_name(s), of_method(s, None, "port_power"), i) for i, s in enumerate(settings)]
    baselines = [
        (name, of_method(settings[0], f"{selector}+{codebook}+none", "port_power"), None)
        for selector, name in BASELINES.items()
    ]
    dots(right, [*links, *baselines], settings)
    right.set_xlabel("Port power, test")
    legend(figure, settings, columns=4)
    return figure
