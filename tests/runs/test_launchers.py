"""Past one process: the joblib launcher, DDP, and the SLURM launcher's config."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hydra import compose, initialize_config_module

from csilab import cli
from csilab.runs.jobs import Job

TINY = [
    *("system.horizontal=2", "system.vertical=1", "system.subbands=4", "system.users=2"),
    *("data.train_samples=64", "data.val_samples=20", "data.test_samples=20", "ports.count=4"),
    *("selector.channels=[4]", "selector.strides=[[2,2]]", "training.selector.batch_size=16"),
]
COMMAND = [*TINY, "reconstructor=none", "training.selector.epochs=2", "trainer.accelerator=cpu"]

SPY = """
import torch
from csilab.selectors.cnn import CnnSelector

class Spy(CnnSelector):
    def loss(self, batch, request):
        if self.training:
            weights = sum(p.detach().sum() for p in self.parameters())
            with open(f"rank{torch.distributed.get_rank()}.txt", "a") as file:
                print(float(batch.downlink.abs().sum()), float(weights), file=file)
        return super().loss(batch, request)
"""


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*overrides):
        script = Path(__file__).resolve().parents[2] / "train.py"
        environment = {"WANDB_ERROR_REPORTING": "false", "WANDB_DATA_DIR": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, script, *overrides, *COMMAND, "cache=cache"],
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_joblib_workers_train_a_shared_stage_once(train):
    printed = train(
        "-m", "hydra/launcher=parallel", "snr=mixed", "snr.db=0,10", "hydra.sweep.dir=sweep"
    )
    assert "Joblib.Parallel(n_jobs=2" in printed
    assert printed.count("selector 2/2") == 1
    jobs = [Job(f"sweep/{number}") for number in range(2)]
    assert [job.rows[0]["snr_db"] for job in jobs] == [0, 10]
    assert jobs[0].curves("selector") == jobs[1].curves("selector")
    assert len({path.name[-12:] for path in Path("sweep").glob("*/wandb/offline-run-*")}) == 2
    assert "2 of 2 jobs have finished" in Path("sweep/report/report.md").read_text()


def test_ddp_leaves_one_folder_one_wandb_run_and_a_single_processs_metrics(train, monkeypatch):
    Path("conf/selector").mkdir(parents=True)
    Path("conf/selector/spy.yaml").write_text("{_target_: spy.Spy, channels: [], strides: []}")
    Path("spy.py").write_text(SPY)
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    monkeypatch.syspath_prepend(Path.cwd())
    printed = train("--config-dir=conf", "selector=spy", "trainer.devices=2")
    first, second = (np.loadtxt(f"rank{rank}.txt") for rank in range(2))
    assert first.shape == (8, 2)
    assert (first[:, 0] != second[:, 0]).all(), "each process has samples of its own"
    assert (first[:, 1] == second[:, 1]).all() and len(set(first[:, 1])) == 8, "in one network"
    (folder,) = Path("outputs").iterdir()
    assert len(list(Path().rglob("offline-run-*"))) == 1
    assert printed.count("selector 2/2") == 1
    curve = Job(folder).curves("selector")
    assert [point["epoch"] for point in curve] == [0, 1, 2]
    assert curve[2]["val_loss"] < curve[0]["val_loss"]

    local = ["hydra.run.dir=alone", "cache=cache", "logger=csv", "trainer.accelerator=cpu"]
    monkeypatch.setattr(sys, "argv", ["csilab", "--config-dir=conf", f"run={folder}", *local])
    cli.evaluate()
    assert Job("alone").rows == Job(folder).rows


def test_the_slurm_config_fits_the_launchers_schema():
    with initialize_config_module("csilab.conf", version_base="1.3"):
        launcher = compose(
            "train", ["hydra/launcher=slurm"], return_hydra_config=True
        ).hydra.launcher
    assert launcher._target_.endswith("SlurmLauncher")
    assert launcher.max_num_timeout > 0
