"""Which results share a figure, and which of them one line may join."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from csilab.errors import InputError
from csilab.link import ROLES
from csilab.reporting.figures.style import plain
from csilab.reporting.settings import Setting, label, split
from csilab.runs.jobs import Job, Row

BOUNDS = ("perfect", "oracle_downlink")
"""Baselines that see the downlink, and would squeeze the other lines together."""

MINOR = (*BOUNDS, "oracle", "static", "static_eigen", "rvq", "grassmannian")
"""Baselines that a figure with many links leaves to the tables."""


class Series(NamedTuple):
    """One method in the settings that share `values`. A point is an x and each seed's row."""

    name: str
    method: str
    is_link: bool
    values: dict[str, str]
    points: list[tuple[float, list[Row]]]

    @property
    def label(self) -> str:
        return ", ".join(filter(None, (self.name, label(self.values))))

    def results(self) -> set[tuple[Any, ...]]:
        return {(x, row["sgcs"], row["sum_rate"]) for x, rows in self.points for row in rows}


def hides(hidden: Collection[str], row: Row) -> set[str]:
    """The words of `hidden` in a baseline's method. One that a user has named is never hidden."""
    named = row.get("name") or row["method"].endswith(")")
    return set() if named else set(row["method"].split("+")) & set(hidden)


def series(
    settings: Sequence[Setting],
    x_of: Callable[[Setting, list[Row]], float | None],
    axis: Collection[str],
    hidden: Collection[str],
    names: Mapping[str, str] | None = None,
) -> list[Series]:
    """The links and then the baselines. A series joins settings that differ in `axis` keys alone.

    It never joins ranks, unless the rank is the only such key.
    """
    ranks = {row.get("rank", 1) for s in settings for job in s.jobs for row in job.rows}
    by_rank = len(ranks) > 1 and axis != ("codebook.rank",)
    unlabelled = (*axis, "name", "codebook.rank")
    entries = [(s, s.method) for s in settings] + [(s, m) for s in settings for m in s.methods[1:]]
    found: dict[tuple[str, ...], Series] = {}
    for setting, method in entries:
        rows, is_link = setting.rows(method), method == setting.method
        if (x := x_of(setting, rows)) is not None and (is_link or not hides(hidden, rows[0])):
            name = rows[0].get("name") or (names or {}).get(method, method)
            values = {k: v for k, v in setting.values.items() if k not in unlabelled}
            values["rank"] = str(rows[0].get("rank", 1)) if by_rank else ""
            new = Series(name, method, is_link, values, [])
            found.setdefault((name, method, label(values)), new).points.append((x, rows))
    return _without_repeats(found.values())


def _without_repeats(every: Iterable[Series]) -> list[Series]:
    """A baseline with the same results beside several links stands once, under what they share."""
    kept: list[Series] = []
    for new in every:
        twins = [old for old in kept if old.method == new.method and new.results() <= old.results()]
        if new.is_link or not twins:
            kept.append(new)
        elif not (old := twins[0]).is_link:
            old.values.update({k: "" for k, v in new.values.items() if old.values[k] != v})
    for each in kept:
        # A method names its own parts. Its link's parts matter only to tell two series apart.
        if each.is_link or sum(other.method == each.method for other in kept) == 1:
            each.values.update(dict.fromkeys(ROLES, ""))
    return kept


def each_figure(
    name: str,
    drawn: Sequence[str],
    needs: Sequence[str],
    figure_of: Callable[[list[Setting]], Figure],
    jobs: Sequence[Job],
) -> dict[str, Figure]:
    """One figure for each value of the keys that vary beside `drawn`, which are never averaged."""
    for job in jobs:
        if absent := [metric for metric in needs if job.rows[0].get(metric) is None]:
            raise InputError(f"figures={name} needs {absent[0]}, and {job.folder} has none")
    parts, figures = split(jobs, ("name", "baselines", *drawn)), {}
    for number, (title, settings) in enumerate(parts.items(), 1):
        keys = [k for k in settings[0].values if len({s.values[k] for s in settings}) > 1]
        figure = figure_of([s._replace(values={k: s.values[k] for k in keys}) for s in settings])
        figures[f"{name}_{number}" if len(parts) > 1 else name] = figure
        if title := ", ".join(filter(None, (figure.get_suptitle(), plain(title)))):
            figure.suptitle(title, fontsize="medium", wrap=True)
    return figures
