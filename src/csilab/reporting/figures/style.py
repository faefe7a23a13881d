"""What all figures share: their panels, their labels, their legend and their files."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from csilab.reporting.formats import one_line
from csilab.storage import atomic

AXIS_LABELS = {
    "sum_rate": "Sum rate (bit/s/Hz)",
    "sgcs": "SGCS",
    "port_power": "Port power",
    "loss": "Loss",
    "user_rate": "One user's rate (bit/s/Hz)",
}
MARKERS = "osD^vP*X"
CHARACTER_INCHES, LINE_INCHES = 0.07, 0.19


def plain(text: str) -> str:
    """Text that matplotlib neither reads as a formula nor hides from a legend."""
    text = one_line(text).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def look(place: int) -> dict[str, Any]:
    """A color and a marker, so that curves also differ in a black-and-white print."""
    return {"color": f"C{place % 10}", "marker": MARKERS[place % len(MARKERS)], "markersize": 4}


def panels(count: int, width: float = 7.2, height: float = 3.3) -> tuple[Figure, list[Axes]]:
    """A row of panels. The sizes are in inches, without the legend."""
    figure = Figure((width, height), layout="constrained")
    row = list(figure.subplots(1, count, squeeze=False)[0])
    for axes in row:
        axes.grid(alpha=0.3)
        axes.set_axisbelow(True)
    return figure, row


def legend(figure: Figure, remarks: Sequence[str] = ()) -> Figure:
    """Add room below the panels, for the remarks and for as many columns of labels as fit."""
    labels = [label for axes in figure.axes for label in axes.get_legend_handles_labels()[1]]
    column_width = 0.6 + CHARACTER_INCHES * max(map(len, labels), default=0)
    figure.set_figwidth(max(figure.get_figwidth(), column_width))
    columns = int(figure.get_figwidth() / column_width)
    lines = len(remarks) + -(-len(labels) // columns)
    figure.set_figheight(figure.get_figheight() + 0.2 + LINE_INCHES * lines)
    figure.legend(
        *(() if labels else ([], [])),
        loc="outside lower center",
        ncols=columns,
        title="\n".join(remarks),
        frameon=False,
        fontsize="small",
        title_fontsize="small",
    )
    return figure


def save(figure: Figure, *paths: Path, dpi: int = 200) -> None:
    """Write the figure to each path, as PNG or PDF by its extension."""
    logging.getLogger("fontTools").setLevel(logging.WARNING)
    for path in paths:
        # Publishers refuse the Type 3 fonts that matplotlib embeds by default.
        with matplotlib.rc_context({"pdf.fonttype": 42}), atomic(path) as partial:
            figure.savefig(partial, dpi=dpi, metadata={"CreationDate": None})
        figure.set_layout_engine("none")
