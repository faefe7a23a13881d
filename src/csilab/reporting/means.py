"""Means over seeds, and the two kinds of interval that they have."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from csilab.metrics.scoring import interval
from csilab.runs.jobs import Job, Row


class Mean(NamedTuple):
    """Half-widths of 95 % intervals.

    `over_seeds` is Student's, on one test set. `over_samples` is one seed's error from the size of
    that set, averaged over the seeds. Neither holds the other.
    """

    value: float
    over_seeds: float | None = None
    over_samples: float | None = None
    seeds: int = 1


def mean_of(values: Sequence[float], over_samples: float | None = None) -> Mean:
    # Equal values must give exactly 0, which rounding in a variance does not.
    spread = 0.0 if len(values) > 1 and len(set(values)) == 1 else interval(np.array(values))
    return Mean(float(np.mean(values)), spread, over_samples, len(values))


def metric_mean(rows: Iterable[Row], metric: str) -> Mean | None:
    """One metric over the seeds' rows, or None where it does not apply."""
    having = [row for row in rows if row.get(metric) is not None]
    if not having:
        return None
    halves = [half for row in having if (half := row.get(f"{metric}_ci95")) is not None]
    return mean_of([row[metric] for row in having], float(np.mean(halves)) if halves else None)


def curve_means(jobs: Iterable[Job], stage: str, name: str) -> list[Mean]:
    """One curve over the seeds, from step 0, as far as every seed has it."""
    curves = [[point[name] for point in job.curves(stage) if name in point] for job in jobs]
    return [mean_of(values) for values in zip(*curves, strict=False)]
