"""Sweeps in one process: shared stages, restarts, refusals, and the figure experiments."""

import csv
import re
import sys
from pathlib import Path

import pytest
from hydra import compose, initialize_config_module

from csilab import cli
from csilab.experiment.build import build_link
from csilab.experiment.config import PACKAGED, flattened, read_yaml, register_points, updated
from csilab.link import ROLES
from csilab.runs.jobs import Job
from csilab.training import descent

TINY = [
    *("system.horizontal=2", "system.vertical=1", "system.subbands=4", "system.users=2"),
    *("data.train_samples=64", "data.val_samples=20", "data.test_samples=20", "ports.count=4"),
    *("selector.channels=[4]", "selector.strides=[[2,2]]", "training.selector.batch_size=16"),
]
SMALL_RECONSTRUCTOR = ["reconstructor.channels=[4]", "reconstructor.strides=[[2,2]]"]
SHORT = [f"training.{stage}.epochs=1" for stage in ("selector", "reconstructor")]


@pytest.fixture
def trained(monkeypatch, tmp_path):
    """The names of the stages that took gradient steps."""
    names, train = [], descent._train
    monkeypatch.setattr(descent, "_train", lambda s, *a: (names.append(s.stage.name), train(s, *a)))
    monkeypatch.setattr("csilab.commands.job.run_figures", lambda *_: [])
    monkeypatch.chdir(tmp_path)
    return names


@pytest.fixture
def sweep(monkeypatch, trained):
    monkeypatch.setattr("csilab.reporting.report.overview", lambda settings: {})

    def run(*overrides, command=cli.train):
        local = ["logger=csv", "cache=cache", "hydra.sweep.dir=sweep"]
        monkeypatch.setattr(sys, "argv", ["csilab", "-m", *local, *overrides])
        command()

    return run


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("csilab.commands.keeper._report", lambda folder: None)


def test_a_sweep_over_w_trains_one_selector_and_reports_past_a_failed_job(
    sweep, trained, monkeypatch, capsys
):
    command = ["experiment=fig4", "shortcut.w=0.01,-1,auto", *TINY, *SMALL_RECONSTRUCTOR, *SHORT]
    with pytest.raises(SystemExit):
        sweep(*command)
    assert trained == ["selector", "reconstructor", "reconstructor"]
    assert Job("sweep/0").curves("selector") == Job("sweep/2").curves("selector")
    printed = capsys.readouterr().out
    assert "2 of 3 jobs have finished" in printed
    assert "(shortcut.w=-1) failed: shortcut.w=-1 must be above 0" in printed
    assert Path("sweep/report/fig4.pdf").read_bytes().startswith(b"%PDF")

    # Started again, it skips its finished jobs. Another sweep is refused and changes nothing.
    monkeypatch.setattr("csilab.commands.keeper._report", lambda folder: None)
    written = Path("sweep/0/metrics.json").stat().st_mtime_ns
    with pytest.raises(SystemExit):
        sweep(*command, "trainer.accelerator=cpu")
    assert len(trained) == 3
    assert Path("sweep/0/metrics.json").stat().st_mtime_ns == written
    before = {path: path.read_bytes() for path in Path("sweep").rglob("*") if path.is_file()}
    with pytest.raises(SystemExit):
        sweep(*command, "seed=0,1")
    assert re.search("different sweep.*seed=0,1", capsys.readouterr().err)
    assert Path("sweep/multirun.yaml") in before
    assert before == {p: p.read_bytes() for p in Path("sweep").rglob("*") if p.is_file()}

    monkeypatch.setattr(sys, "argv", ["csilab", "hydra.run.dir=sweep", "cache=cache", *TINY])
    with pytest.raises(SystemExit):
        cli.train()
    assert "holds a sweep" in capsys.readouterr().err


def test_both_links_of_fig5_share_their_ports_and_their_payload(sweep, trained):
    sweep("experiment=fig5", *TINY, *SHORT, "training.codebook.epochs=1")
    assert trained == ["selector", "reconstructor", "codebook"]
    proposed, autoencoder = (Job(f"sweep/{number}").rows[0] for number in range(2))
    assert (proposed["method"], autoencoder["method"]) == (
        "cnn+type2+residual",
        "cnn+evcsinet+none",
    )
    assert proposed["bits"] == autoencoder["bits"]
    assert proposed["port_power"] == autoencoder["port_power"]
    assert Path("sweep/report/fig5.png").exists()


@pytest.mark.parametrize("swept", ["trainer.mixed_precision=true,false", "seed=0,1"])
def test_jobs_that_would_learn_other_weights_share_no_stage(sweep, trained, no_report, swept):
    sweep(swept, "reconstructor=none", *TINY, SHORT[0])
    assert trained == ["selector", "selector"]


def test_evaluating_runs_on_each_others_channels_gives_the_transfer_table(sweep, monkeypatch):
    small = [key for key in TINY if "selector" not in key]
    with monkeypatch.context() as quiet:
        quiet.setattr("csilab.commands.keeper._report", lambda folder: None)
        sweep("selector=static", "channel=uma,umi", *small)
    sweep("run=sweep/0,sweep/1", "channel=uma,umi", "hydra.sweep.dir=tests", command=cli.evaluate)
    with Path("tests/report/transfer.csv").open() as file:
        table = {row["trained"]: row for row in csv.DictReader(file) if row["metric"] == "SGCS"}
    for trained_on, tested_on, folder in [
        ("uma", "uma", "sweep/0"),
        ("uma", "umi", "tests/1"),
        ("umi", "uma", "tests/2"),
        ("umi", "umi", "sweep/1"),
    ]:
        cell = table[f"channel={trained_on}"][f"channel={tested_on}"]
        assert float(cell) == Job(folder).rows[0]["sgcs"]


def composed(*overrides):
    register_points()
    with initialize_config_module("csilab.conf", version_base="1.3"):
        return compose("train", list(overrides), return_hydra_config=True)


@pytest.mark.parametrize("name", ["fig2", "fig3", "fig4", "fig5", "payload"])
def test_one_override_gives_an_experiment_the_papers_scale(name):
    full = composed(f"experiment={name}", "scale=paper")
    assert full.figures == name
    assert (full.data.train_samples, full.training.selector.epochs) == (102_400, 200)
    assert (full.reconstructor._target_.endswith("Residual")) == (name in ("fig4", "fig5"))


def test_each_point_of_the_payload_experiment_builds(option):
    typed = composed("experiment=payload", "point=covariance_p8")
    assert (typed.ports.count, typed.snr.low_db, typed.selector.passes) == (8, None, 2)
    groups = {"system": "paper", "padding": "zero", "shortcut": "auto", "ports": "oversampled"}
    sizes = set()
    for point in read_yaml(PACKAGED / "points.yaml").values():
        # Composing each with Hydra would take most of this file's time.
        taken = point.pop("options")
        config = {g: option(g, name) for g, name in (groups | taken | {"loss": "bce"}).items()}
        link = build_link(updated(config | {"seed": 0}, dict(flattened(point))))
        sizes.add((*(taken[role] for role in ROLES), link.codebook.max_bits))
    assert len({size[:3] for size in sizes}) == 8
    assert all(0 < size[3] < 400 for size in sizes)
