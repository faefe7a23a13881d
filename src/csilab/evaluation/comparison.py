"""A link beside its baselines, as the rows of one table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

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


def search_notes(
    methods: Sequence[Method], samples: dict[str, Samples], standards: Sequence[str]
) -> list[str]:
    """The first link's ratios with each search: to the `standards`, and to its bare report."""
    own, codebook = methods[0], methods[0].link.codebook
    if not codebook.searches:
        trusting = own.link.selector.beamformed and codebook.coherent
        return ["This link's UE does not search for its timing, as a phone must."] * trusting
    notes, rates = (
        [],
        {k: v["sum_rate"] for k, v in samples.items() if np.any(v.get("sum_rate", 0))},
    )
    for search in dict.fromkeys([codebook.search, *codebook.searches]):
        end = "" if search == codebook.search else f" ({search})"
        method, report = own.method + end, f"{own.method.rpartition('+')[0]}+none{end}"
        bases = [name for name in dict.fromkeys([*standards, report]) if name in rates]
        ratios = [_ratio(rates, method, name) for name in bases if method in rates.keys() - {name}]
        if ratios:
            notes.append(f"With search={search}, the link has {', and '.join(ratios)}.")
    return notes


def _ratio(rates: Samples, method: str, base: str) -> str:
    ratio, half = paired_ratio(rates[method], rates[base])
    return f"{ratio:.3f}" + (f" ± {half:.3f}" if half else "") + f" times the sum rate of {base}"
