"""The shipped decoder: reports refined in a second, and the time of its whole evaluation."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch
from common import Row, best_time, seconds, show

import csilab
from csilab.cli import keep_freed_memory
from csilab.kernels.parallel import map_batches

ROOT = Path(__file__).resolve().parents[1]
BATCH = 255


def rate(link, count):
    """From the decoded report and the noisy uplink to the estimate and its error covariance."""
    air, pair = csilab.air("conditions=hard"), csilab.simulate(count, "conditions=hard")
    chunks = zip(*(each.split(BATCH) for each in pair), strict=True)
    evidence = [link.evidence(air.sound(csilab.Pair(*chunk))) for chunk in chunks]
    decode = partial(map_batches, link.reconstructor.with_error, evidence, torch.device("cpu"))
    return count / best_time(lambda: [None for _ in decode()], repeats=5)


def command(*overrides):
    """From an empty cache, with start-up, every baseline and W&B."""
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, ROOT / "evaluate.py", *overrides, "cache=cache"]
        return seconds(partial(subprocess.run, line, cwd=folder, check=True, capture_output=True))


def measure():
    keep_freed_memory()
    link = csilab.load("builtin:decoder")
    rows = [
        Row(f"The decoder, {n:,} reports", f"{rate(link, n):,.0f} reports/s") for n in (10_200, 500)
    ]
    rows.append(Row("The decoder for one report", f"{1e3 / rate(link, 1):.1f} ms"))
    for overrides in (["run=builtin:decoder"], ["conditions=hard"], [], ["hard_column=false"]):
        rows.append(
            Row(f"`{' '.join(['csilab-evaluate', *overrides])}`", f"{command(*overrides):.1f} s")
        )
    return rows


if __name__ == "__main__":
    show(measure())
