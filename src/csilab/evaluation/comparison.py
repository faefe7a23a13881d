"""A link beside its baselines, as the rows of one table."""

from collections.abc import Sequence
from typing import Any

from csilab.data.batches import Batches
from csilab.evaluation.choice import Method
from csilab.evaluation.instant import PERFECT, score
from csilab.metrics.scoring import UNTUNED, Samples, Tuning, paired_ratio, summarize

Row = dict[str, Any]


def scores(
    methods: Sequence[Method], batches: Batches, perfect: Tuning | None = None
) -> dict[str, Samples]:
    """Each method's samples and, if its tuning is given, those of perfect CSI."""
    tunings = {each.method: each.tuning for each in methods} | {PERFECT: perfect or UNTUNED}
    links = {each.method: each.link for each in methods}
    return score(links, batches, perfect is not None, tunings) if methods else {}


def rows(
    methods: Sequence[Method], samples: dict[str, Samples], batches: Batches, perfect: Tuning
) -> list[Row]:
    """Each method's means, and the first one's paired ratio to it. Perfect CSI comes last."""
    snr_db, own = batches.air.snr.db, samples[methods[0].method]
    numeric = not isinstance(snr_db, str) and any(each.link.hears_uplink for each in methods)
    shared = {"snr_db": float(snr_db) if numeric else None, "rank": methods[0].link.codebook.rank}
    compared = "sum_rate" if "sum_rate" in own else "sgcs"
    table = []
    for method, link, note, name, tuning in [*methods, (PERFECT, None, None, None, perfect)]:
        values = samples[method]
        # A method whose pilots take every resource element has no rate to divide by.
        rated = values[compared].any()
        ratio, half = paired_ratio(own[compared], values[compared]) if rated else (None, None)
        table.append(
            {"method": method, "name": name, **shared, "ports": link and link.num_ports}
            | {"max_bits": int(values["bits"].max()) if "bits" in values else None}
            | summarize(values)
            | {"link_ratio": ratio, "link_ratio_ci95": half, **tuning._asdict(), "note": note}
        )
    return table
