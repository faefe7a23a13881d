"""Scores every method on the same drops and the same noise, and writes what a run leaves."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from csilab.link import FeedbackLink
from csilab.metrics.scoring import Scorer, paired_ratio, summarize
from csilab.phy.air import Batch
from csilab.phy.ports import Antennas
from csilab.phy.selection import Selection
from csilab.phy.storage import atomic
from csilab.runs.baselines import Method
from csilab.runs.figures.run import run_figures
from csilab.runs.jobs import METRICS, SAMPLES, Job, Row, Samples
from csilab.runs.table import show_result
from csilab.runs.tracking import Tracker
from csilab.training.data import InOrder
from csilab.training.progress import say

PERFECT = "perfect"


def _scores(methods: list[Method], batch: Batch) -> Iterator[tuple[str, dict[str, Tensor]]]:
    first = methods[0].link
    scorer = Scorer(batch, first.codebook.rank)
    selections: dict[tuple[Any, ...], Selection] = {}
    for name, link, _ in methods:
        key = (link.selector, link.codebook)
        outcome = link(batch, selections.get(key))
        selections[key] = outcome.selection
        yield name, scorer(outcome)
    antennas = Antennas(first.system.antennas, batch.downlink.device)
    yield PERFECT, scorer.of_estimate(scorer.layers, antennas)


@torch.no_grad()
def score(methods: list[Method], batches: InOrder) -> dict[str, Samples]:
    """Each method's metrics for each sample, and those of perfect CSI."""
    # Filled in place: small arrays kept from each batch would pin the freed memory around them.
    stores: dict[str, Samples] = defaultdict(dict)
    filled: dict[tuple[str, str], int] = defaultdict(int)
    if batches.device.type == "cpu" and methods[0].link.selector.has_prior:
        # A covariance is far larger than its channel, and a whole batch would overflow the cache.
        batches = batches.divided(8)
    total = len(batches.samples)
    for scored in batches.map(lambda batch: list(_scores(methods, batch)), "Scoring"):
        for name, scores in scored:
            for metric, values in scores.items():
                if metric not in stores[name]:
                    stores[name][metric] = np.empty(total, np.float32)
                start = filled[name, metric]
                stores[name][metric][start : start + len(values)] = values.cpu().numpy()
                filled[name, metric] += len(values)
    return {
        name: {metric: values[: filled[name, metric]] for metric, values in store.items()}
        for name, store in stores.items()
    }


def objective(link: FeedbackLink, validation: InOrder) -> dict[str, Any]:
    """What a sweeper should maximize: the validation sum rate, or SGCS where there is no rate."""
    samples = score([Method("link", link)], validation)["link"]
    metric = "sum_rate" if "sum_rate" in samples else "sgcs"
    return {"metric": f"val_{metric}", "value": float(samples[metric].mean(dtype=np.float64))}


def _rows(methods: list[Method], samples: dict[str, Samples], batches: InOrder) -> list[Row]:
    snr_db = batches.air.snr.db
    numeric = not isinstance(snr_db, str) and any(m.link.needs_uplink for m in methods)
    described = {name: (link.num_ports, note) for name, link, note in methods}
    own, rows = samples[methods[0].name], []
    compared = "sum_rate" if "sum_rate" in own else "sgcs"
    for name, values in samples.items():
        ports, note = described.get(name, (None, ""))
        # A method whose pilots take every resource element has no rate to divide by.
        rated = values[compared].any()
        ratio, half = paired_ratio(own[compared], values[compared]) if rated else (None, None)
        rows.append(
            {"method": name, "snr_db": float(snr_db) if numeric else None, "ports": ports}
            | {"max_bits": int(values["bits"].max()) if "bits" in values else None}
            | summarize(values)
            | {"link_ratio": ratio, "link_ratio_ci95": half, "note": note or None}
        )
    return rows


def already_finished(folder: Path, estimates: Path | None) -> bool:
    """Show the result again, if the folder holds all that the command asks for."""
    job = Job(folder)
    if not job.finished or (estimates is not None and not estimates.exists()):
        return False
    say("This job has already finished.")
    show_result(job.metrics, folder)
    return True


def conclude(
    methods: list[Method],
    batches: InOrder,
    folder: Path,
    tracker: Tracker,
    extras: dict[str, Any],
) -> dict[str, Any]:
    """Test, draw, log and print. The metrics are written last, since they mark a finished job."""
    samples = score(methods, batches)
    metrics = {"rows": _rows(methods, samples, batches), "samples": len(batches.samples)} | extras
    with atomic(folder / SAMPLES) as partial:
        arrays: Any = {f"{n}/{m}": v for n, each in samples.items() for m, v in each.items()}
        np.savez(partial, **arrays)
    pictures = run_figures(folder, methods[0].link, next(iter(batches)), samples)
    tracker.result(metrics, pictures)
    with atomic(folder / METRICS) as partial:
        partial.write_text(json.dumps(metrics, indent=1, allow_nan=False), encoding="utf-8")
    show_result(metrics, folder)
    return metrics
