"""Fig. 3 of Ma et al.: sum rate against the uplink's SNR."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from csilab.errors import InputError
from csilab.reporting.figures.style import each_figure, legend, line, look, of_method, panels
from csilab.reporting.settings import Setting
from csilab.runs.jobs import Job

BASELINES = {
    "strongest": "Type II",
    "oracle": "Type II, clean uplink",
    "paired": "Paired",
    "wiener": "Wiener",
    "static": "Static",
}


def draw(jobs: Sequence[Job]) -> dict[str, Figure]:
    for job in jobs:
        if job.rows[0]["snr_db"] is None:
            raise InputError(f"figures=fig3 needs one uplink SNR, and {job.folder} has none")
    return each_figure("fig3", jobs, ("snr.db",), "sum_rate", _figure)


def _figure(settings: list[Setting]) -> Figure:
    figure, (axes,) = panels(4.8, height=4.4)
    codebook, own = settings[0].jobs[0].config["choices"]["codebook"], settings[0].method
    names = {f"{selector}+{codebook}+none": name for selector, name in BASELINES.items()}
    if codebook != "type2":
        names = {method: method for method in names}
    names = {own: "CNN selector" if own == "cnn+type2+none" else own} | names
    names["antennas+rel16+none"] = "Rel-16, no uplink"
    by_snr = {setting.rows()[0]["snr_db"]: setting for setting in settings}
    for place, (method, name) in enumerate(names.items()):
        points = {snr: of_method(setting, method, "sum_rate") for snr, setting in by_snr.items()}
        line(axes, points, settings, name, linestyle="-" if place < 2 else "--", **look(place))
    axes.set(xlabel="Uplink SNR (dB)", ylabel="Sum rate (bit/s/Hz)", xticks=sorted(by_snr))
    legend(figure, settings, columns=3)
    return figure
