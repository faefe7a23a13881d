"""A link beside its baselines, as the rows of one table."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch

from csilab.data.batches import Batches
from csilab.evaluation.instant import PERFECT, score
from csilab.link import FeedbackLink
from csilab.metrics.accuracy import sgcs
from csilab.metrics.scoring import Samples, paired_ratio, summarize
from csilab.phy.air import Batch
from csilab.phy.linalg import subband_layers

Row = dict[str, Any]


class Method(NamedTuple):
    """One row of the table. `note` says which variant it is, and `name` is its display name."""

    method: str
    link: FeedbackLink
    note: str | None = None
    name: str | None = None


def best(candidates: Sequence[Method], batches: Iterable[Batch]) -> Method:
    """The candidate with the highest SGCS on `batches`, which must not be test samples."""
    held = list(batches)

    def mean_sgcs(method: Method) -> float:
        link, rank = method.link, method.link.codebook.rank
        scores = [sgcs(subband_layers(b.downlink, rank), link(b).estimate) for b in held]
        return float(torch.cat(scores).mean())

    return max(candidates, key=mean_sgcs)


def scores(methods: Sequence[Method], batches: Batches, perfect: bool) -> dict[str, Samples]:
    return score({each.method: each.link for each in methods}, batches, perfect) if methods else {}


def rows(methods: Sequence[Method], samples: dict[str, Samples], batches: Batches) -> list[Row]:
    """Each method's means, and the first one's paired ratio to it. Perfect CSI comes last."""
    snr_db, own = batches.air.snr.db, samples[methods[0].method]
    numeric = not isinstance(snr_db, str) and any(each.link.needs_uplink for each in methods)
    shared = {"snr_db": float(snr_db) if numeric else None, "rank": methods[0].link.codebook.rank}
    compared = "sum_rate" if "sum_rate" in own else "sgcs"
    table = []
    for method, link, note, name in [*methods, (PERFECT, None, None, None)]:
        values = samples[method]
        # A method whose pilots take every resource element has no rate to divide by.
        rated = values[compared].any()
        ratio, half = paired_ratio(own[compared], values[compared]) if rated else (None, None)
        table.append(
            {"method": method, "name": name, **shared, "ports": link and link.num_ports}
            | {"max_bits": int(values["bits"].max()) if "bits" in values else None}
            | summarize(values)
            | {"link_ratio": ratio, "link_ratio_ci95": half, "note": note}
        )
    return table
