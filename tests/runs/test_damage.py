"""Damaged files, failed writes, signals and narrow terminals."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time

import pytest

from csilab.storage import HOST, atomic

SMALL = ["system.horizontal=2", "system.vertical=2", "system.users=2", "baselines=none"]


def overwritten(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 400] = b"1" * 400
    path.write_bytes(data)


def cut(path):
    """At the end of a line, where a text file still parses."""
    data = path.read_bytes()
    path.write_bytes(data[: data.rfind(b"\n", 0, len(data) // 2) + 1 or len(data) // 2])


@pytest.fixture
def copied(trained, tmp_path):
    return shutil.copytree(trained.folder, tmp_path / "run")


def test_a_checkpoint_with_changed_weights_is_refused(csilab, copied):
    overwritten(copied / "link.ckpt")
    assert csilab("evaluate", f"run={copied}").refused("link.ckpt is damaged")


@pytest.mark.parametrize("damage", [cut, overwritten])
@pytest.mark.parametrize(
    "name", ["metrics.json", "config.yaml", "samples.npz", "curves.csv", "link.ckpt"]
)
def test_a_finished_jobs_damaged_file_is_named(csilab, copied, tiny_networks, name, damage):
    damage(copied / name)
    csilab("train", *tiny_networks, folder=copied).refused(f"{name} is damaged")


@pytest.mark.parametrize(("name", "damage"), [("last.ckpt", cut), ("fit.pt", overwritten)])
def test_a_damaged_stage_is_named_and_trained_again_once_deleted(
    csilab, trained, copied, tiny_networks, name, damage
):
    (copied / "metrics.json").unlink()
    damage(path := next(copied.glob(f"stages/selector-*/{name}")))
    csilab("train", *tiny_networks, folder=copied).refused(f"{name} is damaged")
    path.unlink()
    resumed = csilab("train", *tiny_networks, folder=copied)
    assert resumed.rows == trained.rows and "reconstructor: reusing the fit" in resumed.output


def test_a_damaged_cache_is_made_again(csilab, tiny, tmp_path):
    first = csilab("evaluate", *tiny, *SMALL, f"cache={tmp_path}")
    overwritten(next(tmp_path.glob("*.npy")))
    again = csilab("evaluate", *tiny, *SMALL, f"cache={tmp_path}")
    assert again.rows == first.rows and "is damaged, so its 30 test samples" in again.output


@pytest.mark.parametrize("flags", [[], ["-m"]])
def test_a_folder_that_cannot_be_made_is_named(csilab, tmp_path, flags):
    (tmp_path / "file").touch()
    assert csilab("evaluate", *flags, folder=tmp_path / "file/run").refused("file/run")


def test_a_loss_that_blows_up_is_an_error(csilab, tiny_networks):
    result = csilab("train", *tiny_networks, "training.reconstructor.learning_rate=100")
    assert result.code == 1 and "lower training.reconstructor.learning_rate=100" in result.output
    assert not (result.folder / "metrics.json").exists()


def test_the_next_write_removes_what_a_killed_one_left(tmp_path):
    dead = subprocess.Popen([sys.executable, "-c", ""])
    dead.wait()
    names = [f".a.{HOST}-{pid}.partial.npz" for pid in (dead.pid, os.getppid())]
    for name in names:
        (tmp_path / name).touch()
    with atomic(tmp_path / "b.npz") as partial:
        partial.touch()
    assert {path.name for path in tmp_path.iterdir()} == {"b.npz", names[1]}


def started(folder, command, *arguments, before="", **environment):
    script = f"{before}\nfrom csilab import cli\ncli.{command}()"
    return subprocess.Popen(
        [sys.executable, "-uc", script, *arguments],
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


@pytest.mark.parametrize(("number", "flags"), [(signal.SIGINT, []), (signal.SIGTERM, ["-m"])])
def test_a_signal_in_training_says_how_to_resume(tiny_networks, tmp_path, number, flags):
    keys = [*flags, *tiny_networks, *SMALL, "logger=csv", "training.selector.epochs=100000"]
    process = started(tmp_path, "train", *keys)
    assert any(line.startswith(b"selector 1/") for line in process.stdout)
    process.send_signal(number)
    output = process.communicate(timeout=120)[0].decode()
    assert process.returncode == 128 + number and "Traceback" not in output
    [folder] = (tmp_path / "outputs").iterdir()
    place = f"hydra.{'sweep' if flags else 'run'}.dir=outputs/{folder.name}"
    assert shlex.split(output.splitlines()[-1]) == ["csilab-train", *keys, place]
    assert not list(tmp_path.rglob("*.partial*"))


def test_a_signal_in_simulation_leaves_no_file(tmp_path):
    process = started(tmp_path, "simulate", "num_samples=300000", "output=out/p.npz")
    while not list(tmp_path.glob("out/.*")) and process.poll() is None:
        time.sleep(0.01)
    process.terminate()
    process.communicate(timeout=120)
    assert process.returncode == 143 and not list((tmp_path / "out").iterdir())


def test_a_write_that_fails_is_named(tiny, tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))"
    process = started(tmp_path, "evaluate", *tiny, "logger=csv", before=limit)
    output = process.communicate()[0].decode()
    assert process.returncode == 1 and "cannot be written" in output and "Traceback" not in output


@pytest.mark.parametrize("encoding", ["ascii", "gbk"])
def test_a_table_prints_in_any_encoding(tiny, tmp_path, encoding):
    keys = [*tiny, *SMALL, "logger=csv", "name='Zoë ☃'"]
    process = started(tmp_path, "evaluate", *keys, PYTHONIOENCODING=encoding)
    output = process.communicate()[0].decode(encoding)
    assert process.returncode == 0 and ("+-" if encoding == "ascii" else "±") in output, output
