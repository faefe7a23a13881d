"""A sweep of 20 jobs in one process, one of which fails: memory, W&B runs and a job's start."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import Row, show

JOBS, FAILING = 20, 7
SWEEP = [
    f"seed=range({JOBS})",
    *(f"{role}.channels=[8,16]" for role in ("selector", "reconstructor")),
    *(f"{role}.strides=[[2,2],[2,2]]" for role in ("selector", "reconstructor")),
    # A job that kept its training split would add 17 MB.
    *("data.train_samples=4096", "data.val_samples=100", "data.test_samples=100"),
    *("training.selector.epochs=1", "training.reconstructor.epochs=1"),
]


def run_instrumented():
    """`csilab-train`, noting when each job starts and first steps, and its memory at its end."""
    import psutil
    from hydra._internal.config_loader_impl import ConfigLoaderImpl

    from csilab import cli
    from csilab.commands.keeper import Keeper
    from csilab.training.module import StageModule

    compose, step, end = (
        ConfigLoaderImpl.load_sweep_config,
        StageModule.training_step,
        Keeper.on_job_end,
    )
    jobs, current = [], {}

    def composing(*args, **kwargs):
        current.clear()
        current["start"] = time.perf_counter()
        return compose(*args, **kwargs)

    def stepping(stage, batch, batch_idx):
        current.setdefault("first_step_s", time.perf_counter() - current["start"])
        fails = len(jobs) == FAILING and stage.stage.name == "reconstructor"
        if fails or "hydra.sweep.dir=full" in sys.argv:
            raise RuntimeError("the job that fails")
        step(stage, batch, batch_idx)

    def ending(*args, **kwargs):
        process = psutil.Process()
        sizes = [each.memory_info().rss for each in (process, *process.children(recursive=True))]
        jobs.append(current | {"memory": sum(sizes)})
        Path("jobs.json").write_text(json.dumps(jobs))
        end(*args, **kwargs)

    ConfigLoaderImpl.load_sweep_config, StageModule.training_step = composing, stepping
    Keeper.on_job_end = ending
    cli.train()


def sweep(folder, *overrides):
    environment = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    subprocess.run(
        [sys.executable, Path(__file__).resolve(), "-m", "cache=cache", *overrides],
        cwd=folder,
        env=os.environ | environment | {"WANDB_DATA_DIR": str(folder)},
        capture_output=True,
        check=False,
    )
    return json.loads((folder / "jobs.json").read_text())


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        jobs = sweep(folder, *SWEEP, "hydra.sweep.dir=small")
        runs = {path.stem for path in folder.glob("small/*/wandb/offline-run-*/*.wandb")}
        finished = len(list(folder.glob("small/*/metrics.json")))
        # At the default size. These two jobs end at their first step.
        full = sweep(folder, "seed=0,1", "hydra.sweep.dir=full")
    second, last = jobs[1]["memory"], jobs[JOBS - 1]["memory"]
    return [
        Row(
            f"Memory after job {JOBS} of a sweep, with W&B's service",
            f"{last / 1e9:.2f} GB",
            f"{second / 1e9:.2f} GB after job 2",
            f"{last / second:.2f}",
        ),
        Row(f"W&B runs of {JOBS} jobs, of which {JOBS - finished} failed", f"{len(runs)} runs"),
        Row(
            "Job 2 of a default sweep, from its start to its first step",
            f"{full[1]['first_step_s']:.2f} s",
        ),
    ]


if __name__ == "__main__":
    run_instrumented() if sys.argv[1:] else show(measure())
