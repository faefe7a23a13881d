"""The result table of one run, for the terminal."""

from pathlib import Path
from typing import Any

from rich import box, get_console
from rich.console import Console
from rich.table import Table
from rich.text import Text

from csilab.console import say
from csilab.runs.jobs import Row

COLUMNS = {
    "bits": ("Bits", ".0f"),
    "port_power": ("Port power", ".3f"),
    "sgcs": ("SGCS", ".3f"),
    **{f"sgcs_layer{i}": (f"Layer {i}", ".3f") for i in (1, 2, 3, 4)},
    "normalized_gain": ("Gain", ".3f"),
    "nmse_db": ("NMSE dB", ".1f"),
    "rate": ("Rate", ".2f"),
    "sum_rate": ("Sum rate", ".2f"),
    "link_ratio": ("Link ÷ row", ".3f"),
}
WITH_INTERVAL = ("sum_rate", "link_ratio")


def _cell(row: Row, key: str) -> str:
    value, half, form = row.get(key), row.get(f"{key}_ci95"), COLUMNS[key][1]
    if value is None:
        return ""
    return f"{value:{form}} ± {half:{form}}" if half and key in WITH_INTERVAL else f"{value:{form}}"


def print_table(table: Table) -> None:
    """Print at the table's own width, since a narrower terminal would cut the numbers."""
    console = get_console()
    width = console.measure(table, options=console.options.update_width(10_000)).maximum
    Console(width=width).print(table)


def show_result(metrics: dict[str, Any], folder: Path) -> None:
    rows = metrics["rows"]
    keys = [key for key in COLUMNS if any(row.get(key) is not None for row in rows)]
    if all(row["normalized_gain"] == row["sgcs"] for row in rows):
        keys.remove("normalized_gain")
    table = Table("Method", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for key in keys:
        table.add_column(COLUMNS[key][0], justify="right")
    for row in rows:
        cells = (_cell(row, key) for key in keys)
        table.add_row(Text(row["method"]), *cells, style="bold" if row is rows[0] else None)
    print_table(table)
    snr = "" if rows[0]["snr_db"] is None else f" at an uplink SNR of {rows[0]['snr_db']:g} dB"
    say(f"{metrics['samples']:,} test samples{snr}. ± is a 95 % interval.")
    if "sum_rate" in keys:
        say("Rates are in bit/s/Hz. The last column is the paired ratio of sum rates.")
    else:
        say("The last column is the paired ratio of SGCS.")
    if "rate" not in keys:
        say("These channels have no absolute scale: set snr.downlink_db to get rates.")
    notes = [f"{row['method']}: {row['note']}" for row in rows if row["note"]]
    for note in (*metrics["notes"], *notes):
        say(note)
    say(f"Picture: {folder / 'ports.png'}")
    say(f"Folder: {folder}")
