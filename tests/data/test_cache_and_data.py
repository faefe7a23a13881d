import multiprocessing
from itertools import combinations

import numpy as np
import pytest
import torch

from csilab.channels.base import Split
from csilab.channels.rays import RayModel
from csilab.channels.urban import UrbanMacro
from csilab.data import batches as data_module
from csilab.data.cache import CachedSamples
from csilab.data.splits import CPU, ChannelData, Sizes
from csilab.errors import InputError
from csilab.evaluation.instant import score
from csilab.experiment.config import updated
from csilab.experiment.data import build_data
from csilab.phy.air import Air, Snr
from csilab.phy.system import System
from csilab.training.loaders import Loaders, Shuffled

SYSTEM = System(horizontal=2, vertical=2, subbands=4, users=3)
SOURCE = UrbanMacro(SYSTEM)


def cached(folder, source=SOURCE, count=300, seed=0, split=Split.TRAIN):
    return CachedSamples(source, count, seed, split, folder / "identity", CPU)


def marks(channel):
    return channel[:, 0, 0, 0].tolist()


class Logged(RayModel):
    """Writes a line for each block, and fails on the second if told to."""

    def __init__(self, log, fails=False):
        super().__init__(SYSTEM)
        self.block_size = 256
        self.log, self.fails = log, fails

    def draw(self, rng, device):
        if self.fails and self.log.exists():
            raise KeyboardInterrupt
        with self.log.open("a") as file:
            file.write("block\n")
        return super().draw(rng, device)


def test_the_cache_holds_the_simulators_samples(tmp_path):
    rows, expected = np.array([299, 0, 256, 0]), SOURCE.sample(300, 0, Split.TRAIN)
    for found, link in zip(cached(tmp_path).read(rows), expected, strict=True):
        assert torch.equal(found, link[rows])


def test_the_key_follows_the_channels_and_nothing_else(option, tmp_path):
    def path(split=Split.TEST, **changes):
        groups = {"system": "paper", "channel": "uma", "data": "quick", "snr": "fixed"}
        config = {group: option(group, name) for group, name in groups.items()}
        config = updated(config | {"conditions": {}, "cache": str(tmp_path)}, changes)
        return build_data(config, CPU).samples(split).path

    changes = {"data.test_samples": 301, "data.seed": 1, "channel.reciprocity": "full"}
    changes |= {
        "system.uplink_hz": 3.3e9,
        "system.vertical": 2,
        "channel": option("channel", "umi"),
    }
    different = [path(), path(Split.VALIDATION), *(path(**{k: v}) for k, v in changes.items())]
    assert len(set(different)) == len(different)
    assert path(**{"system.users": 2, "system.power_dbm": 0, "snr.db": 0}) == path()


def test_an_interrupted_write_leaves_nothing_and_a_cut_file_is_made_again(tmp_path):
    folder, rows = tmp_path / "cache", np.arange(300)
    with pytest.raises(KeyboardInterrupt):
        cached(folder, Logged(tmp_path / "log", fails=True)).read(rows)
    assert not [file for file in folder.iterdir() if file.suffix != ".lock"]
    samples = cached(folder, Logged(tmp_path / "log"))
    killed = folder / f".{samples.path.stem}.0ther000-1.partial.npy"
    killed.write_bytes(b"left by a killed job")
    expected = samples.read(rows).downlink
    assert not killed.exists()
    samples.path.write_bytes(samples.path.read_bytes()[:-8])
    assert torch.equal(samples.read(rows).downlink, expected)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_parallel_jobs_simulate_once(tmp_path):
    context = multiprocessing.get_context("fork")
    barrier, source = context.Barrier(3), Logged(tmp_path / "log")
    count = 8 * source.block_size

    def job(number):
        torch.set_num_threads(1)
        barrier.wait()
        pair = cached(tmp_path / "cache", source, count).read(np.arange(count))
        np.save(tmp_path / f"{number}.npy", pair.downlink.numpy())

    jobs = [context.Process(target=job, args=[number], daemon=True) for number in range(3)]
    for each in jobs:
        each.start()
    for each in jobs:
        each.join(60)
    assert [each.exitcode for each in jobs] == [0, 0, 0]
    assert source.log.read_text().count("block") == 8
    expected = source.sample(count, 0, Split.TRAIN).downlink
    for number in range(3):
        np.testing.assert_allclose(np.load(tmp_path / f"{number}.npy"), expected, atol=1e-5)


def test_a_split_too_large_for_the_disk_is_refused(tmp_path):
    with pytest.raises(InputError, match="GB of disk space"):
        cached(tmp_path, count=10**13)


def test_splits_and_seeds_never_overlap(tmp_path):
    parts = [
        {mark for batch in data.batches(split) for mark in marks(batch.downlink)}
        for seed in (0, 1, 2)
        for data in [ChannelData(SOURCE, Air(SYSTEM), Sizes(300, 30, 40, seed), tmp_path / "x")]
        for split in (Split.TRAIN, Split.VALIDATION, Split.TEST)
    ]
    assert [len(part) for part in parts] == [300, 30, 40] * 3
    assert not any(first & second for first, second in combinations(parts, 2))


def test_noise_is_fresh_in_training_and_fixed_otherwise(tmp_path):
    data = ChannelData(SOURCE, Air(SYSTEM, Snr(5, -20, -20)), Sizes(30, 30, 30), tmp_path / "x")
    for loader, fixed, snr in (
        (Loaders(data, 256).train_dataloader, False, 0.01),
        (Loaders(data, 256).val_dataloader, True, 0.01),
        (lambda: data.batches(Split.TEST), True, 10**0.5),
    ):
        first, second = (next(iter(loader())) for _ in range(2))
        assert torch.equal(first.downlink, second.downlink)
        assert torch.equal(first.uplink.channel, second.uplink.channel) == fixed
        found = first.clean_uplink[0].abs().square().mean() / first.uplink.noise_power[0]
        assert float(found) == pytest.approx(snr, rel=1e-4)


def test_processes_share_out_each_epoch():
    pair = SOURCE.sample(48)
    shares = [list(Shuffled(pair, Air(SYSTEM), 8, rank, 2)) for rank in (0, 1)]
    assert [len(batch.downlink) for share in shares for batch in share] == [4] * 12
    uplinks = dict(zip(marks(pair.downlink), marks(pair.uplink), strict=True))
    for batch in shares[0] + shares[1]:
        assert [uplinks.pop(mark) for mark in marks(batch.downlink)] == marks(batch.clean_uplink)
    assert not uplinks


def test_no_metric_depends_on_the_batch_size(tmp_path, monkeypatch, make_link):
    link = make_link(SYSTEM, "cnn", "type2", "residual", count=8)
    data = ChannelData(
        SOURCE, Air(SYSTEM, Snr(csi_rs_db=0)), Sizes(test_samples=140), tmp_path / "x"
    )
    results = []
    for elements, batches in ((2**17, 1), (32 * 20, 8), (32 * 139, 2)):
        monkeypatch.setitem(data_module.CHUNK_ELEMENTS, "cpu", elements)
        assert len(data.batches(Split.TEST)) == batches
        results.append(score({"link": link}, data.batches(Split.TEST)))
    assert len(results[0]["link"]["sum_rate"]) == 46
    for result in results[1:]:
        torch.testing.assert_close(result, results[0], rtol=1e-4, atol=1e-5)
