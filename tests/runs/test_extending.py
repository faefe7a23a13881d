"""Runs the guide in docs/extending.md."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from csilab import cli
from csilab.runs.jobs import Job

DOCS = Path(__file__).resolve().parents[2] / "docs"
GUIDE = "".join((DOCS / page).read_text(encoding="utf-8") for page in ("extending.md", "python.md"))


@pytest.mark.parametrize("name", ["shrunk.py", "conf/selector/shrunk.yaml", "api.py"])
def test_the_guide_shows_the_files_that_run(name):
    assert (DOCS / "examples" / name).read_text(encoding="utf-8") in GUIDE


def test_the_guides_command_sweeps_a_selector_from_outside(tmp_path, monkeypatch):
    folder = shutil.copytree(DOCS / "examples", tmp_path / "mine")
    path, *command = shlex.split(re.search(r"```sh\n(.*)\n", GUIDE)[1])
    assert (path, command[0]) == ("PYTHONPATH=.", "csilab-train")
    small = ["data.train_samples=100", "data.val_samples=10", "data.test_samples=20", "logger=csv"]
    monkeypatch.setattr("csilab.commands.job.run_figures", lambda *_: [])
    monkeypatch.setattr("csilab.reporting.report.overview", lambda settings: {})
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "argv", [*command, *small, "hydra.sweep.dir=sweep", "cache=cache"])
    cli.train()

    rows = [{r["method"]: r["port_power"] for r in Job(f"sweep/{n}").rows} for n in range(3)]
    assert rows[0]["shrunk+type2+none"] == rows[0]["strongest+type2+none"]
    assert rows[1]["shrunk+type2+none"] > rows[1]["strongest+type2+none"]
    assert "| 0.5 | selector | shrunk |" in Path("sweep/report/costs.md").read_text()


def test_a_key_that_the_yaml_lacks_is_named(csilab, tmp_path, monkeypatch):
    (tmp_path / "selector").mkdir()
    (tmp_path / "selector/short.yaml").write_text("_target_: shrunk.Shrunk")
    monkeypatch.syspath_prepend(DOCS / "examples")
    result = csilab("train", f"--config-dir={tmp_path}", "selector=short")
    assert result.refused("selector.weight is not set")


def test_a_broken_yaml_beside_the_users_parts_is_named(csilab, trained, tmp_path):
    (tmp_path / "selector").mkdir()
    (tmp_path / "selector/draft.yaml").write_text("weight: [")
    result = csilab("evaluate", f"--config-dir={tmp_path}", f"run={trained.folder}")
    assert result.refused("draft.yaml is not valid YAML")


@pytest.mark.parametrize("folder", ["docs/examples", "tests/fixtures/v1"])
def test_the_python_example_of_each_release_scores_a_link(capsys, folder):
    runpy.run_path(DOCS.parent / folder / "api.py")
    bits, sgcs = re.fullmatch(r"(\d+) bits, SGCS (\S+)\n", capsys.readouterr().out).groups()
    assert int(bits) == 6 + 7 * 32
    assert float(sgcs) == pytest.approx(0.858, abs=0.015)
