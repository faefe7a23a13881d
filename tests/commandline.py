"""Fixtures that run the commands in this process."""

import io
import json
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from csilab import cli

TINY = ["data.train_samples=64", "data.val_samples=20", "data.test_samples=30"]
NETWORKS = [
    *(f"{role}.channels=[4,8]" for role in ("selector", "reconstructor")),
    *(f"{role}.strides=[[2,1],[2,2]]" for role in ("selector", "reconstructor")),
    *(f"training.{role}.epochs=1" for role in ("selector", "reconstructor")),
    *(f"training.{role}.batch_size=16" for role in ("selector", "reconstructor")),
]


class Result(NamedTuple):
    code: int
    output: str
    folder: Path

    @property
    def metrics(self):
        assert self.code == 0, self.output
        return json.loads((self.folder / "metrics.json").read_text())

    @property
    def rows(self):
        return {row["method"]: row for row in self.metrics["rows"]}

    @property
    def link(self):
        return self.metrics["rows"][0]

    def samples(self, metric):
        with np.load(self.folder / "samples.npz") as file:
            return file[f"{self.link['method']}/{metric}"]

    def refused(self, *words):
        """A short message with these words, a failing exit, and nothing left behind."""
        assert self.code == 1, self.output
        assert all(word in self.output for word in words), self.output
        assert "Traceback" not in self.output and len(self.output) < 900, self.output
        return not self.folder.exists()


@pytest.fixture(scope="session")
def csilab(tmp_path_factory):
    """Runs a command in this process and in an empty folder, with no W&B.

    The pictures and the hard columns take most of a small job's time, so they are on request.
    """
    cache = tmp_path_factory.mktemp("cache")

    def run(name, *overrides, folder=None, pictures=False, hard_column=False):
        place = tmp_path_factory.mktemp(name)
        folder, output, code = folder or place / "run", io.StringIO(), 0
        logger = ["logger=csv"] if name in ("train", "evaluate") else []
        # The tests compare runs exactly, and a GPU does not repeat itself to the last bit.
        device = ["trainer.accelerator=cpu"] if logger or name == "simulate" else []
        arguments = [
            *logger,
            *device,
            *overrides,
            f"hydra.run.dir={folder}",
            f"hydra.sweep.dir={folder}",
        ]
        with pytest.MonkeyPatch.context() as patch, chdir(place):
            patch.setattr(sys, "argv", [name, *sorted(arguments, key=lambda a: a[0] != "-")])
            patch.setenv("CSILAB_CACHE", str(cache))
            patch.delenv("HYDRA_FULL_ERROR", raising=False)
            if not pictures:
                patch.setattr("csilab.commands.job.run_figures", lambda *_: [])
            if not hard_column:
                patch.setattr("csilab.commands.job.with_hard_column", lambda _, table: (table, {}))
            try:
                with redirect_stdout(output), redirect_stderr(output):
                    getattr(cli, name)()
            except SystemExit as stop:
                code = stop.code
        return Result(code, output.getvalue(), folder)

    return run


@pytest.fixture(scope="session")
def tiny():
    """Overrides for few samples."""
    return TINY


@pytest.fixture(scope="session")
def tiny_networks():
    """Overrides for few samples, and one epoch of a small CNN and reconstructor."""
    return TINY + NETWORKS


@pytest.fixture(scope="session")
def trained(csilab, tiny_networks):
    """The default link, trained briefly."""
    result = csilab("train", *tiny_networks, pictures=True)
    assert result.code == 0, result.output
    return result


@pytest.fixture(scope="session")
def pairs_file(csilab, tmp_path_factory):
    """200 simulated pairs."""
    path = tmp_path_factory.mktemp("pairs") / "pairs.npz"
    assert csilab("simulate", "num_samples=200", f"output={path}").code == 0
    return path
