"""Tests the link beside its baselines, and writes what a run leaves."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from csilab.console import say
from csilab.data.batches import Batches
from csilab.evaluation.instant import score
from csilab.experiment.baselines import Method
from csilab.link import FeedbackLink
from csilab.metrics.scoring import paired_ratio, summarize
from csilab.phy.air import first_samples
from csilab.reporting.figures.run import run_figures
from csilab.reporting.terminal import show_result
from csilab.runs.jobs import METRICS, SAMPLES, Job, Row, Samples
from csilab.runs.tracking import Tracker
from csilab.storage import atomic


def objective(link: FeedbackLink, validation: Batches) -> dict[str, Any]:
    """What a sweeper should maximize: the validation sum rate, or SGCS where there is no rate."""
    samples = score({"link": link}, validation)["link"]
    metric = "sum_rate" if "sum_rate" in samples else "sgcs"
    return {"metric": f"val_{metric}", "value": float(samples[metric].mean(dtype=np.float64))}


def _rows(methods: list[Method], samples: dict[str, Samples], batches: Batches) -> list[Row]:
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
    batches: Batches,
    folder: Path,
    tracker: Tracker,
    extras: dict[str, Any],
) -> dict[str, Any]:
    """Test, draw, log and print. The metrics are written last, since they mark a finished job."""
    samples = score({name: link for name, link, _ in methods}, batches, perfect=True)
    metrics = {"rows": _rows(methods, samples, batches), "samples": len(batches.samples)} | extras
    with atomic(folder / SAMPLES) as partial:
        arrays: Any = {f"{n}/{m}": v for n, each in samples.items() for m, v in each.items()}
        np.savez(partial, **arrays)
    pictures = run_figures(folder, methods[0].link, next(first_samples(batches, 1)), samples)
    tracker.result(metrics, pictures)
    with atomic(folder / METRICS) as partial:
        partial.write_text(json.dumps(metrics, indent=1, allow_nan=False), encoding="utf-8")
    show_result(metrics, folder)
    return metrics
