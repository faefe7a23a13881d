import os
import shutil
from pathlib import Path

import pytest
import torch

from csilab.errors import InputError
from csilab.metrics.accuracy import sgcs
from csilab.phy.air import Air
from csilab.phy.noise import FixedNoise
from csilab.runs import checkpoint


@pytest.fixture
def edited(trained, tmp_path):
    """A copy of the trained run's checkpoint, changed by a function."""

    def edit(change):
        stored = torch.load(trained.folder / "link.ckpt", weights_only=True)
        change(stored)
        torch.save(stored, tmp_path / "link.ckpt")
        return tmp_path

    return edit


def test_python_loads_the_link_that_was_scored(trained, uma):
    link = checkpoint.load(trained.folder)
    pair = uma(link.system, 30)
    with torch.no_grad():
        estimate = link(Air(link.system).sound(pair, FixedNoise(seed=0, split=2))).estimate
    assert float(sgcs(pair.downlink, estimate).mean()) == pytest.approx(
        trained.link["sgcs"], abs=5e-3
    )


@pytest.mark.parametrize("command", ["evaluate", "export"])
@pytest.mark.parametrize("place", ["selector", "channel", "loss", "selector.criterion"])
def test_a_checkpoint_cannot_name_a_foreign_callable(csilab, edited, tmp_path, command, place):
    node = {"_target_": "os.makedirs", "name": str(tmp_path / "made")}
    group, _, inner = place.partition(".")
    run = edited(
        lambda s: (s["config"][group] if inner else s["config"]).update({inner or group: node})
    )
    assert csilab(command, f"run={run}").refused(f"{place}._target_=os.makedirs")
    assert not (tmp_path / "made").exists()


def test_a_checkpoint_cannot_hold_code_or_choose_where_to_write(csilab, edited, tmp_path):
    class Call:
        def __reduce__(self):
            return os.makedirs, (str(tmp_path / "made"),)

    assert csilab("evaluate", f"run={edited(lambda s: s.update(more=Call()))}").refused(
        "plain data"
    )
    places = {"cache": str(tmp_path / "made"), "estimates": str(tmp_path / "made/e.npz")}
    assert csilab("evaluate", f"run={edited(lambda s: s['config'].update(places))}").code == 0
    assert not (tmp_path / "made").exists()


def test_a_target_of_the_users_own_is_allowed(csilab, edited, tmp_path):
    name = "csilab.selectors.cnn.FocalLoss"
    run = edited(lambda stored: stored["config"]["loss"].update(_target_=name))
    with pytest.raises(InputError, match="--config-dir"):
        checkpoint.load(run)
    assert checkpoint.load(run, allow=[name]).selector.criterion.gamma == 2
    (tmp_path / "conf/loss").mkdir(parents=True)
    (tmp_path / "conf/loss/mine.yaml").write_text(f"_target_: {name}")
    assert csilab("evaluate", f"--config-dir={tmp_path}/conf", f"run={run}").code == 0


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda stored: stored.update(format_version=99), "format version 99"),
        (lambda stored: stored.pop("format_version"), "not a csilab checkpoint"),
        (lambda stored: stored.pop("parts"), "not a whole csilab checkpoint"),
        (lambda stored: stored["parts"]["selector"].popitem(), "selector weights of another shape"),
    ],
)
def test_another_format_is_refused(csilab, edited, change, words):
    assert csilab("evaluate", f"run={edited(change)}").refused(words)


@pytest.mark.parametrize("size", [0, 1000])
def test_a_cut_checkpoint_is_refused(csilab, trained, tmp_path, size):
    path = Path(shutil.copy(trained.folder / "link.ckpt", tmp_path))
    path.write_bytes(path.read_bytes()[:size])
    assert csilab("evaluate", f"run={path}").refused("damaged")
