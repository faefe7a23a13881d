import json
import shutil
import subprocess
import tracemalloc
import zlib
from dataclasses import replace

import h5py
import numpy as np
import pytest
import scipy.io
import torch

from csilab.channels.base import Simulator
from csilab.channels.files import matfile
from csilab.channels.files.overrides import Misread
from csilab.channels.files.source import ChannelFile
from csilab.channels.files.writing import stream_npz, write_pairs
from csilab.errors import InputError
from csilab.phy.records import Pair
from csilab.phy.system import System

CONFIG = {"channel": {"name": "bruit é"}, "seed": 3, "same_draws": False}
SUFFIXES = [".npz", ".mat", ".h5"]
SMALL = System(horizontal=3, vertical=1, polarizations=1, subbands=5, ue_antennas=1, users=2)


class Noise(Simulator):
    block_size = 16

    def __init__(self, system, has_uplink=True, has_path_loss=True):
        self.system, self.has_uplink, self.has_path_loss = system, has_uplink, has_path_loss

    def draw(self, rng, device):
        parts = rng.standard_normal((2, self.block_size, *self.system.sample_shape, 2), np.float32)
        downlink, uplink = 1e-6 * torch.view_as_complex(torch.from_numpy(parts))
        return Pair(downlink, uplink if self.has_uplink else None)


def write(path, source, count=37):
    write_pairs(path, source.generate(count, seed=3), count, source, CONFIG)
    return source.sample(count, seed=3)


def load_plainly(path):
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            return {name: file[name][()] for name in file}
    return scipy.io.loadmat(path) if path.suffix == ".mat" else dict(np.load(path))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_formats_own_library_reads_what_is_written(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(matfile, "BUFFER_BYTES", 5000)
    path = tmp_path / "new folder" / f"canal é{suffix}"
    pair = write(path, Noise(SMALL))
    stored = load_plainly(path)
    for name in Pair._fields:
        assert stored[name].dtype == np.complex64
        np.testing.assert_array_equal(stored[name], getattr(pair, name))
    settings = json.loads(np.asarray(stored["settings"]).item())
    assert System(**settings["system"]) == SMALL
    assert (settings["channel"], settings["seed"]) == ({"name": "bruit é"}, 3)
    assert stored["format_version"] == 2
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("system", "count", "full"),
    [
        (System(ue_antennas=2), 37, True),
        (replace(SMALL, subbands=1), 37, False),
        (replace(SMALL, subbands=1, horizontal=1, users=1), 1, True),
    ],
)
def test_a_written_file_reads_back_with_no_keys(tmp_path, suffix, system, count, full):
    pair = write(tmp_path / f"a{suffix}", Noise(system, full, full), count)
    source = ChannelFile(system, tmp_path / f"a{suffix}")
    assert (source.has_uplink, source.has_path_loss) == (full, full)
    for read, written in zip(source.whole().read(np.arange(count)), pair, strict=True):
        assert read is None if written is None else torch.equal(read, written)


@pytest.mark.skipif(not shutil.which("octave"), reason="GNU Octave is not installed")
def test_octave_opens_the_mat_file_and_its_copy_reads_back(tmp_path):
    system = replace(SMALL, subbands=1)
    pair = write(tmp_path / "a.mat", Noise(system))
    script = (
        "load a.mat; z = uplink(20, 1, 3); printf('%.9g %.9g', real(z), imag(z));"
        "save -v7 b.mat downlink uplink settings format_version checksum"
    )
    done = subprocess.run(
        ["octave", "--no-gui", "--norc", "--no-history", "--eval", script],
        cwd=tmp_path,
        capture_output=True,
        check=True,
    )
    assert (
        np.complex64(complex(*map(float, done.stdout.split()))) == pair.uplink.numpy()[19, 0, 2, 0]
    )
    read = ChannelFile(system, tmp_path / "b.mat").whole().read(np.arange(37))
    assert torch.equal(read.downlink, pair.downlink)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_of_another_system_is_refused_with_the_overrides_that_fit(tmp_path, suffix):
    path, written = tmp_path / f"a{suffix}", System(horizontal=8, vertical=2, downlink_hz=2e9)
    write(path, Noise(written))
    with pytest.raises(Misread, match=r"try system\.horizontal=8 system\.vertical=2") as refusal:
        ChannelFile(System(), path)
    [remedy] = refusal.value.remedies
    assert (
        System(**{key.removeprefix("system."): value for key, value in remedy.items()}) == written
    )
    assert len(ChannelFile(replace(written, users=2, power_dbm=40), path).whole()) == 37


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("link", Pair._fields)
def test_one_flipped_bit_in_the_channels_is_refused_by_name(tmp_path, suffix, link):
    path = tmp_path / f"a{suffix}"
    pair = write(path, Noise(SMALL))
    whole = path.read_bytes()
    for value in getattr(pair, link).numpy().ravel()[[0, 300, -1]]:
        damaged = bytearray(whole)
        damaged[whole.index(value.imag.tobytes())] ^= 1
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=rf"a\{suffix} .*checksum"):
            ChannelFile(SMALL, path)


def test_damage_between_the_real_and_imaginary_parts_of_a_mat_file_is_refused(tmp_path):
    pair = write(tmp_path / "a.mat", Noise(SMALL))
    whole = (tmp_path / "a.mat").read_bytes()
    start = whole.index(pair.downlink.numpy()[0, 0, 0, 0].imag.tobytes()) - 50
    (tmp_path / "a.mat").write_bytes(whole[:start] + bytes(100) + whole[start + 100 :])
    with pytest.raises(InputError, match=r"a\.mat .*damaged"):
        ChannelFile(SMALL, tmp_path / "a.mat")


def test_the_checksum_is_the_crc_of_the_settings_and_of_each_link(tmp_path):
    pair = write(tmp_path / "a.npz", Noise(SMALL))
    stored = load_plainly(tmp_path / "a.npz")
    pieces = [stored["settings"].item().encode(), *(link.numpy().tobytes() for link in pair)]
    assert stored["checksum"] == "".join(f"{zlib.crc32(piece):08x}" for piece in pieces)


def test_a_foreign_npz_whose_header_lost_samples_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", downlink=Noise(SMALL).sample(900).downlink)
    (tmp_path / "a.npz").write_bytes((tmp_path / "a.npz").read_bytes().replace(b"(900,", b"(100,"))
    with pytest.raises(InputError, match=r"a\.npz is damaged"):
        ChannelFile(SMALL, tmp_path / "a.npz")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_changed_on_purpose_is_read_or_told_what_to_do(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    pair = write(path, Noise(SMALL))
    entries = {key: value for key, value in load_plainly(path).items() if key[0] != "_"}
    entries["downlink"] = 2 * entries["downlink"][::-1]

    def save():
        if suffix == ".h5":
            with h5py.File(path, "w") as file:
                file.update(entries)
        else:
            np.savez(path, **entries) if suffix == ".npz" else scipy.io.savemat(path, entries)

    save()
    if suffix != ".npz":
        with pytest.raises(InputError, match="save it without its entry `checksum`"):
            ChannelFile(SMALL, path)
        del entries["checksum"]
        save()
    read = ChannelFile(SMALL, path).whole().read(np.arange(37))
    assert torch.equal(read.downlink, 2 * pair.downlink.flip(0))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("share", [0.01, 0.3, 0.7, 0.999])
def test_a_failed_write_is_an_error_of_the_system_and_leaves_no_file(tmp_path, suffix, share):
    resource = pytest.importorskip("resource")
    path = tmp_path / f"a{suffix}"
    write(path, Noise(SMALL), 400)
    limits, size = resource.getrlimit(resource.RLIMIT_FSIZE), path.stat().st_size
    path.unlink()
    with pytest.raises((OSError, InputError), match="too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * size), limits[1]))
        try:
            write(path, Noise(SMALL), 400)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_a_newer_format_is_refused(tmp_path):
    write(tmp_path / "a.h5", Noise(SMALL))
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file["format_version"][()] = 3
    with pytest.raises(InputError, match="format version 3"):
        ChannelFile(SMALL, tmp_path / "a.h5")


@pytest.mark.parametrize(
    ("name", "count", "message"),
    [
        ("a.csv", 1, r"must end in \.npz, \.mat or \.h5"),
        ("old.npz", 1, "exists already"),
        ("a.mat", 2_000_000, r"4\.10 GB for each array"),
        ("a.h5", 10**12, r"4,096,000\.0 GB of disk"),
        ("a.npz", 10**12, "GB of disk"),
        ("a.npz", 0, "num_samples=0"),
    ],
)
def test_a_refusal_comes_before_any_sample_is_drawn(tmp_path, name, count, message):
    (tmp_path / "old.npz").write_text("precious")
    blocks = iter([None])
    with pytest.raises(InputError, match=message):
        write_pairs(tmp_path / name, blocks, count, Noise(System()), CONFIG)
    assert list(blocks) == [None]
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("given", [20, 40])
def test_a_wrong_count_of_samples_leaves_no_file(tmp_path, suffix, given):
    source = Noise(SMALL)
    with pytest.raises(ValueError, match="downlink"):
        write_pairs(tmp_path / f"a{suffix}", source.generate(given), 30, source, CONFIG)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_memory_does_not_grow_with_the_file(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(matfile, "BUFFER_BYTES", 1 << 20)
    source = Noise(System())
    source.block_size = 128
    tracemalloc.start()
    block = source.sample(128)
    blocks = (Pair(*(torch.from_numpy(x.numpy().copy()) for x in block)) for _ in range(48))
    write_pairs(tmp_path / f"a{suffix}", blocks, 48 * 128, source, CONFIG)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / f"a{suffix}").stat().st_size / 4


def test_stream_npz_takes_arrays_of_any_shape_and_type(tmp_path):
    bits, estimate = np.arange(10), np.arange(60).reshape(3, 2, 10).T * 1j
    shapes = {"bits": ((10,), np.int32), "estimate": ((10, 2, 3), np.complex64)}
    chunks = ({"bits": bits[i : i + 4], "estimate": estimate[i : i + 4]} for i in (0, 4, 8))
    stream_npz(tmp_path / "a.npz", shapes, chunks, {"method": "type2"})
    with np.load(tmp_path / "a.npz") as stored:
        np.testing.assert_array_equal(stored["bits"], bits.astype(np.int32), strict=True)
        np.testing.assert_array_equal(stored["estimate"], estimate)
        assert stored["method"] == "type2"
