"""The tables of a report."""

from collections import defaultdict

import numpy as np

from csilab.reporting.formats import Cell, Column, Table
from csilab.reporting.means import mean_of, metric_mean
from csilab.reporting.settings import TRAINED, Setting, described, label, varying
from csilab.reporting.terminal import COLUMNS

PERCENTILES = (5, 50, 95)
LISTED_VALUES = 3
METHOD, SEEDS = Column("method", "Method"), Column("seeds", "Seeds", "d")


def key_columns(settings: list[Setting]) -> list[Column]:
    return [Column(key, key) for key in settings[0].values]


def _metrics(settings: list[Setting]) -> list[Column]:
    rows = [row for setting in settings for job in setting.jobs for row in job.rows]
    same = all(row["normalized_gain"] == row["sgcs"] for row in rows)
    return [Column(k, *COLUMNS[k]) for k in COLUMNS if not (same and k == "normalized_gain")]


def _cells(setting: Setting, method: str, metrics: list[Column]) -> list[Cell]:
    rows = setting.rows(method)
    note = ", ".join(sorted({row["note"] for row in rows if row.get("note")}))
    return [method, len(rows), *(metric_mean(rows, column.key) for column in metrics), note]


def comparisons(settings: list[Setting]) -> Table:
    """Every method in every setting."""
    metrics = _metrics(settings)
    rows = [[*s.values.values(), *_cells(s, m, metrics)] for s in settings for m in s.methods]
    return Table(
        "Every method in every setting",
        [*key_columns(settings), METHOD, SEEDS, *metrics, Column("note", "Note")],
        rows,
        "Link ÷ row is the ratio of sum rates on the same drops, or of SGCS where there are none.",
    )


def results(settings: list[Setting]) -> Table:
    """Each setting's link, and then the baselines, each result of which stands once."""
    metrics = [column for column in _metrics(settings) if column.key != "link_ratio"]
    rows = [[*s.values.values(), *_cells(s, s.method, metrics)] for s in settings]
    methods = list(dict.fromkeys(method for s in settings for method in s.methods[1:]))
    for method in methods:
        sharing = defaultdict(list)
        for setting in settings:
            if method in setting.methods[1:]:
                sharing[tuple(_cells(setting, method, metrics))].append(setting)
        for cells, group in sharing.items():
            rows.append([*(_common(key, group, settings) for key in settings[0].values), *cells])
    columns = [*key_columns(settings), METHOD, SEEDS, *metrics, Column("note", "Note")]
    rated = any(row.get("rate") is not None for s in settings for row in s.rows())
    return Table("Results", columns, rows, "Rates are in bit/s/Hz." * rated)


def _common(key: str, group: list[Setting], settings: list[Setting]) -> str:
    """The values of a key under which a baseline has one result."""
    values = dict.fromkeys(setting.values[key] for setting in group)
    if len(values) > 1 and values.keys() == {setting.values[key] for setting in settings}:
        return "any"
    return " / ".join(values) if len(values) <= LISTED_VALUES else "several"


def user_metric(settings: list[Setting]) -> str:
    """What users' distributions show: their rate where every job has one."""
    rated = all(row.get("sum_rate") is not None for s in settings for row in s.rows())
    return "user_rate" if rated else "sgcs"


def users(settings: list[Setting]) -> Table:
    """Percentiles over the test users, taken for each seed and then averaged."""
    metric, rows = user_metric(settings), list[list[Cell]]()
    for setting in settings:
        for method in setting.methods:
            samples = [each[metric] for job in setting.jobs if (each := job.samples(method))]
            levels = np.array([np.percentile(values, PERCENTILES) for values in samples])
            means = [mean_of(level.tolist()) for level in levels.T]
            rows.append([*setting.values.values(), method, len(samples), *means])
    columns = [Column(f"{metric}_p{p}", f"{p}th percentile", ".3f") for p in PERCENTILES]
    what = "rate under zero-forcing, in bit/s/Hz" if metric == "user_rate" else "SGCS"
    return Table(
        "Users", [*key_columns(settings), METHOD, SEEDS, *columns], rows, f"Of one user's {what}."
    )


def transfer(settings: list[Setting]) -> Table | None:
    """Trained runs down and their test conditions across, for `evaluate run=` jobs."""
    tested = [setting for setting in settings if setting.jobs[0].config.get("run") is not None]
    if len(tested) < 2:
        return None
    full = [described(setting.jobs[0]) for setting in tested]
    trained = [
        {key.removeprefix(TRAINED): v for key, v in values.items() if key.startswith(TRAINED)}
        for values in full
    ]
    own = [{key: v for key, v in values.items() if not key.startswith(TRAINED)} for values in full]
    # A key that every test leaves as it was trained belongs to the rows alone.
    kept = [
        k
        for k in varying(own)
        if any(o.get(k) != t.get(k) for o, t in zip(own, trained, strict=True))
    ]
    down = varying(trained)
    cells: dict[str, dict[str, Setting]] = defaultdict(dict)
    for setting, before, after in zip(tested, trained, own, strict=True):
        row = label({key: before.get(key, "") for key in down}) or setting.method
        cells[row][label({key: after.get(key, "") for key in kept}) or "as trained"] = setting
    across = list(dict.fromkeys(name for row in cells.values() for name in row))
    rows: list[list[Cell]] = [
        [COLUMNS[metric][0], name]
        + [metric_mean(row[test].rows(), metric) if test in row else None for test in across]
        for metric in ("sgcs", "sum_rate")
        for name, row in cells.items()
    ]
    columns = [Column("metric", "Metric"), Column("trained", "Trained on")]
    columns += [Column(test, test, ".3f") for test in across]
    return Table("Trained on A, tested on B", columns, [row for row in rows if any(row[2:])])
