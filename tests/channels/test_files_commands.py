import json
import re
import runpy
import shlex
import sys
from itertools import count

import h5py
import numpy as np
import pytest
import scipy.io
import torch

from csilab import cli
from csilab.phy.linalg import similarity

ANTENNAS = ["selector=antennas", "logger=csv"]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, and returns its exit code, its output and its folder."""
    monkeypatch.chdir(tmp_path)
    numbers = count()

    def run(name, *overrides):
        folder = tmp_path / f"run{next(numbers)}"
        monkeypatch.setattr(sys, "argv", [name, *overrides, f"hydra.run.dir={folder.name}"])
        code = 0
        try:
            getattr(cli, name)()
        except SystemExit as stop:
            code = stop.code
        return code, "".join(capsys.readouterr()), folder

    return run


@pytest.fixture
def score(command):
    def run(*overrides):
        code, output, folder = command("evaluate", "channel=file", *overrides)
        assert code == 0, output
        return json.loads((folder / "metrics.json").read_text())["rows"][0]

    return run


def offered(output):
    return [shlex.split(line)[1:] for line in re.findall(r"^ +(channel=file .*)$", output, re.M)]


def noise(*shape):
    return np.random.default_rng(0).standard_normal((*shape, 2)).view(np.complex128)[..., 0]


def test_one_dataset_scores_the_same_in_every_format_and_layout(command, score):
    for suffix in ("npz", "mat", "h5"):
        assert command("simulate", "num_samples=20", f"output=own.{suffix}")[0] == 0
    with np.load("own.npz") as own:
        down, up = own["downlink"][:, 0], own["uplink"][:, 0]
    np.save("down.npy", down.T)
    np.save("up.npy", up.T)
    parts = {"d": torch.from_numpy(down), "u": torch.from_numpy(up)}
    torch.save({name: torch.view_as_real(values) for name, values in parts.items()}, "parts.pt")
    with h5py.File("v7.3 é.mat", "w", userblock_size=512) as file:
        for name, values in (("d", down), ("u", up)):
            slanted = values.reshape(20, 2, 4, 4, 8).transpose(0, 3, 2, 1, 4).reshape(20, 32, 8)
            wide = np.ascontiguousarray(slanted.repeat(3, 2).T, np.complex128)
            file[name] = wide.view([("real", float), ("imag", float)])
    named = ["channel.downlink=d", "channel.uplink=u", "channel.path_loss=true"]
    layouts = [
        ["channel.path=own.mat"],
        ["channel.path=own.h5"],
        ["channel.path=parts.pt", "channel.axes=[sample,antenna,subband,real_imag]", *named],
        [
            *("channel.path=down.npy", "channel.uplink_path=up.npy", "channel.path_loss=true"),
            "channel.axes=[subband,antenna,sample]",
        ],
        [
            *("channel.path='v7.3 é.mat'", "channel.axes=[sample,antenna,subcarrier]", *named),
            "channel.antenna_order=[vertical,horizontal,polarization]",
        ],
    ]
    expected = score("channel.path=own.npz", "logger=csv")
    assert expected["sum_rate"] > 0
    for layout in layouts:
        assert score(*layout, "logger=csv") == expected


def test_inspect_offers_overrides_that_load_a_troubled_file(command, score):
    channels = noise(31, 8, 64)
    channels[:, :, [0, 1, 32]] = np.nan
    channels[3], channels[5] = np.where(np.isnan(channels[3]), np.nan, 0), channels[4]
    scipy.io.savemat("mesure d'été (1).mat", {"A": channels, "B": 2 * channels})
    code, output, folder = command("inspect", 'channel.path="mesure d\'été (1).mat"')
    assert code == 0
    assert re.search(r"A +complex128 \[31, 8, 64\] .* 488 +744", output)
    assert (folder / "angle_delay.png").stat().st_size > 0
    readings = json.loads((folder / "readings.json").read_text())
    assert [reading[1:] for reading in readings] == offered(output)
    [right] = [
        overrides
        for overrides in offered(output)
        if {"channel.downlink=B", "channel.axes=[sample,antenna,subcarrier]"} <= set(overrides)
    ]
    code, output, _ = command("inspect", *right)
    assert "does not load" not in output
    assert "30 usable of 31; 1 all zero, 0 not finite, 1 duplicates" in output
    row = score(*right, *ANTENNAS, "codebook=dft")
    assert 0 < row["sgcs"] < 1
    assert row["rate"] is None
    assert score(*right, *ANTENNAS, "codebook=dft", "snr.downlink_db=10")["rate"] > 0


@pytest.mark.parametrize("name", ["inspect", "evaluate"])
def test_each_hint_for_a_file_with_no_uplink_works(command, name):
    np.save("H.npy", noise(50, 1, 32, 8))
    file = ["channel=file", "channel.path=H.npy"]
    _, advice = command(name, *file)[1].split(": take ")
    hints = re.findall(r"(selector=\w+(?: codebook=\w+)?)(?: in csilab-(\w+))?", advice)
    assert len(hints) == 2
    for keys, named in hints:
        code, output, _ = command(named or "evaluate", *file, *keys.split(), "logger=csv")
        assert code == 0, output


def test_inspect_finds_the_system_that_a_file_was_written_for(command):
    command("simulate", "num_samples=5", "output=a.h5", "system.horizontal=8", "system.vertical=2")
    code, output, _ = command("inspect", "channel.path=a.h5")
    assert code == 0
    assert offered(output) == [["channel.path=a.h5", "system.horizontal=8", "system.vertical=2"]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["inspect"], "channel.path is not set"),
        (["inspect", "channel.path=labels.npz"], "holds no channel"),
        (["inspect", "channel.path=H.npy", "+channel.axis=1"], "did you mean channel.axes"),
        (["evaluate", "channel=file", "channel.path=H.npy"], "needs an uplink"),
    ],
)
def test_a_refusal_is_short(command, arguments, message):
    np.savez("labels.npz", labels=np.arange(9))
    np.save("H.npy", noise(9, 1, 32, 8))
    code, output, folder = command(*arguments)
    assert code == 1
    assert message in output
    assert "Traceback" not in output
    assert not folder.exists()


@pytest.mark.reference
def test_published_layouts_are_never_misread_under_default_keys(command, shared, tmp_path):
    runpy.run_path(shared / "cases/layouts.py")["write"](tmp_path)
    truths = {file.name.removesuffix(".truth.npy"): file for file in tmp_path.glob("*.truth.npy")}
    assert len(truths) >= 16
    for name in truths:
        code, output, _ = command("simulate", "channel=file", f"channel.path={name}")
        assert code == 1 and "Traceback" not in output
    # CsiNet's 32 taps give every second one of the 64 subcarriers.
    for name, step in (("guard_tones.npy", 1), ("offset.mat", 2), ("unsigned.npy", 1)):
        truth = torch.from_numpy(np.load(truths[name])[..., ::step])
        best = json.loads(
            (command("inspect", f"channel.path={name}")[2] / "readings.json").read_text()
        )[0]
        folder = command("simulate", *best, f"system.subbands={truth.shape[3]}")[2]
        read = torch.from_numpy(np.load(folder / "pairs.npz")["downlink"])
        assert similarity(read.flatten(1), truth.flatten(1), 1).min() > 0.999


@pytest.mark.reference
@pytest.mark.parametrize("codebook", ["type1", "rel16"])
def test_scrambled_eigenvectors_score_the_same(score, shared, codebook):
    vectors = scipy.io.loadmat(shared / "files/W1.mat")["W"]
    np.save("plain.npy", vectors)
    np.save("scrambled.npy", vectors * np.exp(1j * np.angle(noise(1000, 1, 13))))
    keys = ["channel.axes=[sample,antenna,subband]", "system.vertical=1", "system.subbands=13"]
    plain, scrambled = (
        score(f"channel.path={name}.npy", *keys, *ANTENNAS, f"codebook={codebook}")["sgcs"]
        for name in ("plain", "scrambled")
    )
    assert plain > 0.5
    assert abs(plain - scrambled) < 0.005
