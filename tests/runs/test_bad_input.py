"""Bad input gets a short message with the key and the value, before any long work."""

import subprocess
import sys

import numpy as np
import pytest

from csilab.channels.base import Simulator

NAMED = {
    "train": [
        "ports.count=0",
        "ports.count=257",
        "ports.count=2.5",
        "ports.oversampling=0",
        "system.users=33",
        "system.subbands=many",
        "system.horizontal=100000",
        "system.subbands=1000000",
        "system.ue_antennas=10000",
        "snr.db=high",
        "snr.db=nan",
        "snr.db=null",
        "snr.low_db=3",
        "data.train_samples=1",
        "data.test_samples=-1",
        "data.seed=-1",
        "seed=x",
        "shortcut.w=0",
        "loss.gamma=-1",
        "padding.mode=wrap",
        "selector.labels=1",
        "selector.channels=3",
        "selector._target_=math",
        "system.power_dbm=4000",
        "conditions.pilot_overhead=maybe",
        "training.selector.epochs=1.5",
        "training.reconstructor.learning_rate=0",
        "trainer.devices=0",
        "reconstructor=lmmse",
        "selector=antennas",
        "estimates=out.txt",
        "init=nowhere",
        "+snr.dbb=5",
        "+snrr.db=5",
        "+epochs=3",
        "+run=x",
        "+ports.cuont=16",
        "++shortcut.weight=1",
        "+training.epochs=3",
        "+training.selector.lr=1",
        "+selector.chanels=4",
        "+logger.projet=x",
        "+codebook.num_ports=4",
    ],
    "evaluate": ["run=nowhere", "selector=cnn", "codebook=rel16", "+loss.gama=1"],
    "simulate": ["num_samples=0", "num_samples=1000000000000", "output=a.csv", "+samples=5"],
    "export": ["run=nowhere"],
}
OTHERS = [
    ("train", "snr.dbb=5", "snr.dbb"),
    ("train", "selector=best", "selector/best"),
    ("train", "channel=rays", "needs an uplink"),
    ("train", "data.train_samples=1000000000000", "GB of"),
    ("train", "selector.strides=[1,1,2,2,2]", "selector.strides=[1, 1, 2, 2, 2]"),
    ("train", "system.horizontal=64 system.vertical=64", "limit of 1,024 antennas"),
    ("train", "selector.channels=[100000,100000] selector.strides=[[1,1],[2,2]]", "memory"),
    ("train", "ports.count=null", "ports.count="),
    ("train", "cache=null", "cache="),
    ("train", "codebook=rel17 ports.count=20", "ports.count=20"),
    ("train", "channel=cdl_a snr=link_budget", "snr=link_budget"),
    ("evaluate", "selector=antennas codebook=rel16 codebook.rank=2", "codebook.rank=2"),
    ("evaluate", "channel=file channel.path=missing.npz", "channel.path=missing.npz"),
    ("evaluate", "channel=file channel.path={good} system.subbands=4", "system.subbands=4"),
    ("evaluate", "channel=file channel.path={nan}", "NaN"),
    ("evaluate", "estimates={good}/e.npz", "good.npz"),
    ("train", "cache={good}", "good.npz"),
    ("export", "", "run is not set"),
]
CASES = [(name, key, key.lstrip("+")) for name, keys in NAMED.items() for key in keys] + OTHERS


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, channels = tmp_path_factory.mktemp("files"), np.ones((9, 1, 32, 8), np.complex64)
    np.savez(folder / "good.npz", downlink=channels, uplink=channels)
    channels[3, 0, 5, 2] = np.nan
    np.savez(folder / "nan.npz", downlink=channels, uplink=channels)
    return {name: folder / f"{name}.npz" for name in ("good", "nan")}


@pytest.mark.parametrize(("command", "overrides", "words"), CASES)
def test_it_is_refused_at_once(csilab, files, monkeypatch, command, overrides, words):
    def generate(*_, **__):
        yield pytest.fail("channels were simulated before the refusal")

    monkeypatch.setattr(Simulator, "generate", generate)
    assert csilab(command, *overrides.format(**files).split()).refused(words)


def test_help_imports_no_torch(tmp_path):
    script = """
import sys
from csilab import cli
sys.argv[1:] = ["--help"]
for name in ("train", "evaluate", "simulate", "report", "inspect", "export"):
    try:
        getattr(cli, name)()
    except SystemExit as stop:
        assert stop.code == 0, name
assert not {"torch", "numpy", "wandb"} & sys.modules.keys()
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "selector: antennas" in done.stdout
    assert not list(tmp_path.iterdir())
