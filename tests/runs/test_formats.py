"""The checkpoints and channel files of each released format give the scores that they gave."""

import json
from pathlib import Path

import pytest
import torch

from csilab.runs import checkpoint
from csilab.runs.migrations import FORMAT_VERSION

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
EXAMPLES = FIXTURES.parents[1] / "docs/examples"
OWN_PARTS = {"shrunk.ckpt": EXAMPLES, "subclassed.ckpt": FIXTURES / "v1/parts"}


def cases(kind):
    return [
        pytest.param(file.parent / name, case, id=f"{file.parent.name}/{name}")
        for file in sorted(FIXTURES.glob("v*/scores.json"))
        for name, case in json.loads(file.read_text())[kind].items()
    ]


def located(folder, overrides):
    return [each.replace("path=", f"path={folder}/") for each in overrides.split()]


def assert_same(result, recorded, metrics):
    for row in recorded:
        found = {m: value for m in metrics if (value := result.rows[row["method"]][m]) is not None}
        # Rounding can move one of these few samples to another port or level.
        assert found == pytest.approx({m: row[m] for m in metrics if row[m] is not None}, rel=1e-2)


@pytest.mark.parametrize(("path", "case"), cases("checkpoints"))
def test_a_checkpoint_gives_its_recorded_scores(csilab, monkeypatch, path, case):
    typed = [each for each in located(path.parent, case["written_by"]) if "path=" in each]
    if folder := OWN_PARTS.get(path.name):
        monkeypatch.syspath_prepend(folder)
        typed.append(f"--config-dir={folder}/conf")
    result = csilab("evaluate", f"run={path}", *typed)
    assert list(result.rows) == [row["method"] for row in case["rows"]]
    # Where a clock is off, the baselines now have a UE that searches.
    rows = case["rows"][:1] if "conditions=hard" in case["written_by"] else case["rows"]
    assert_same(result, rows, ("bits", "port_power", "sgcs", "nmse_db", "rate", "sum_rate"))


@pytest.mark.parametrize(("path", "case"), cases("files"))
def test_a_channel_file_gives_its_recorded_scores(csilab, path, case):
    result = csilab("evaluate", *located(path.parent, case["overrides"]))
    assert_same(result, case["rows"], ("bits", "port_power", "sgcs", "nmse_db", "rate"))
    # Version 1 served consecutive rows together, so the drops are others.
    for row in case["rows"]:
        assert abs(result.rows[row["method"]]["sum_rate"] - row["sum_rate"]) < row["sum_rate_ci95"]


def test_a_migrated_checkpoint_saves_and_opens_as_todays(csilab, tmp_path):
    old = FIXTURES / "v1/covariance_refined.ckpt"
    checkpoint.save(tmp_path, checkpoint.read(old))
    assert torch.load(tmp_path / "link.ckpt")["format_version"] == FORMAT_VERSION
    assert csilab("evaluate", f"run={tmp_path}").rows == csilab("evaluate", f"run={old}").rows


def test_an_old_run_still_knows_its_training_samples(csilab):
    run, file = (FIXTURES / "v1" / name for name in ("kmeans_file.ckpt", "pairs.npz"))
    result = csilab("evaluate", f"run={run}", f"channel.path={file}", "channel.split=shuffle")
    assert result.metrics["samples"] == 8 and "72 of 80" in result.output


def test_an_old_run_starts_a_new_one(csilab, tiny):
    keys = ["system.horizontal=2", "system.vertical=2", "selector.width=8", "selector.depth=1"]
    init = FIXTURES / "v1/covariance_refined.ckpt"
    result = csilab(
        "train", *tiny, *keys, "selector=covariance", f"init={init}", "training.selector.epochs=0"
    )
    assert result.code == 0, result.output
    new, old = (checkpoint.load(run).selector.estimator for run in (result.folder, init))
    torch.testing.assert_close(new.state_dict(), old.state_dict(), rtol=0, atol=0)


def edited(name, tmp_path, **groups):
    """A checkpoint of version 1 with other values in its config."""
    stored = torch.load(FIXTURES / "v1" / name)
    for group, values in groups.items():
        stored["config"][group] |= values
    torch.save(stored, tmp_path / name)
    return f"run={tmp_path / name}"


@pytest.mark.parametrize("name", ["type1.ckpt", "rel16.ckpt"])
def test_an_old_run_on_a_barred_band_opens_and_says_so(csilab, tmp_path, name):
    result = csilab("evaluate", edited(name, tmp_path, system={"resource_blocks_per_subband": 3}))
    assert result.code == 0 and "No UE may send this report" in result.output
    assert "No UE" not in csilab("evaluate", f"run={FIXTURES}/v1/{name}").output


def test_an_old_runs_key_with_no_effect_is_not_held_against_it(csilab, tmp_path):
    keys = {"subcarriers": "mean", "path": str(FIXTURES / "v1/pairs.npz")}
    assert (
        csilab("evaluate", edited("kmeans_file.ckpt", tmp_path, channel=keys)).metrics["samples"]
        == 8
    )


def test_an_old_subclass_of_a_covariance_selector_opens(csilab, tmp_path, monkeypatch):
    source = "from csilab.selectors.covariance.learned import *\nclass Own(LearnedCovariance): pass"
    (tmp_path / "old_covariance.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    run = edited("covariance_refined.ckpt", tmp_path, selector={"_target_": "old_covariance.Own"})
    own = checkpoint.load(run.removeprefix("run="), allow=["old_covariance.Own"])
    stock = checkpoint.load(FIXTURES / "v1/covariance_refined.ckpt")
    assert type(own.selector.estimator).__name__ == "Own"
    torch.testing.assert_close(own.state_dict(), stock.state_dict())
