"""The names that `import csilab` gives."""

import numpy as np
import pytest
import torch

import csilab as api
from csilab.metrics.scoring import Scorer
from csilab.phy.linalg import unit_power
from csilab.selectors.classical import Static


def test_every_public_name_is_there_and_explained():
    assert all(getattr(api, name).__doc__ for name in dir(api))
    with pytest.raises(AttributeError):
        api.nothing  # noqa: B018


def test_python_gives_the_channels_of_the_commands(csilab, tmp_path):
    path, keys = tmp_path / "é (1).mat", ["channel=umi", "seed=3"]
    assert csilab("simulate", "num_samples=20", f"output='{path}'", *keys).code == 0
    torch.testing.assert_close(api.simulate(20, *keys), api.load_channels(path), rtol=0, atol=0)
    with pytest.raises(api.InputError, match=r"channel\.nothing"):
        api.simulate(20, "channel.nothing=1")


def test_a_runs_own_test_split_gives_its_scores(trained, tmp_path):
    link = api.load(trained.folder)
    loader = api.dataloader("test", f"run={trained.folder}", f"cache={tmp_path}", batch_size=10)
    rates = torch.cat([Scorer(batch)(link(batch))["sum_rate"] for batch in loader])
    assert isinstance(loader, torch.utils.data.DataLoader)
    np.testing.assert_allclose(rates, trained.samples("sum_rate"), rtol=1e-3)


def test_a_training_loader_is_fresh_in_each_epoch(tiny, tmp_path):
    loader = api.dataloader("train", *tiny, f"cache={tmp_path}")
    [first], [second] = loader, loader
    marks = [batch.downlink[:, 0, 0, 0].real for batch in (first, second)]
    assert not torch.equal(*marks) and torch.equal(*(each.sort().values for each in marks))
    heard = [b.uplink.channel[m.argmax()] for b, m in zip((first, second), marks, strict=True)]
    assert not torch.equal(*heard)


def test_python_trains_as_the_command_does(csilab, tiny, tmp_path):
    keys = [*tiny, "selector=static", "baselines=none", "logger=csv", f"cache={tmp_path}"]
    link = api.train(*keys, folder=tmp_path / "a b")
    torch.testing.assert_close(
        link.state_dict(), api.load(csilab("train", *keys).folder).state_dict()
    )
    assert "already finished" in csilab("train", *keys, folder=tmp_path / "a b").output
    with pytest.raises(api.InputError, match="no effect"):
        api.train(*keys, "padding=zero", folder=tmp_path / "other")


def track(system, uma):
    """Runs of five neighbors, whom zero-forcing can hardly separate."""
    downlink = unit_power(uma(system, 250).downlink)
    return downlink[::5].repeat_interleave(5, 0) + 0.01 * downlink


def test_drops_do_not_follow_from_the_order_of_the_rows(csilab, uma, tmp_path):
    downlink, keys = track(api.System(), uma).numpy(), ["selector=antennas", "codebook=dft"]
    order, results = np.random.default_rng(0).permutation(len(downlink)), []
    for name, rows in (
        ("track", downlink),
        ("shuffled", downlink[order]),
        ("scaled", 0.3j * downlink),
    ):
        np.savez(tmp_path / f"{name}.npz", downlink=rows)
        file = ["channel=file", f"channel.path={tmp_path}/{name}.npz", "snr.downlink_db=20"]
        results.append(csilab("evaluate", *keys, *file, "baselines=none"))
    for result in results[1:]:
        np.testing.assert_allclose(
            result.samples("sum_rate"), results[0].samples("sum_rate"), rtol=1e-3
        )
    np.testing.assert_allclose(
        results[1].samples("sgcs"), results[0].samples("sgcs")[order], atol=1e-5
    )
    drops = [np.load(result.folder / "samples.npz")["drops"] for result in results[:2]]
    np.testing.assert_array_equal(order[drops[1]], drops[0])
    assert sorted(drops[0].ravel()) == list(range(250))
    assert np.mean([len(set(drop // 5)) for drop in drops[0]]) > 4.5


def test_python_refuses_to_score_what_a_link_has_seen(csilab, pairs_file, uma):
    file = ["channel=file", f"channel.path={pairs_file}", "baselines=none"]
    loaded, pair = (
        api.load(csilab("train", "selector=static", *file).folder),
        api.load_channels(pairs_file),
    )
    fitted = api.FeedbackLink(loaded.system, Static(loaded.system), api.Type2(loaded.system))
    api.fit(fitted, api.Pair(pair.downlink[:50]), api.Pair(pair.downlink[50:60]))
    for link, count in ((loaded, 180), (fitted, 60)):
        with pytest.raises(api.InputError, match=f"trained on {count} of these"):
            api.evaluate(link, api.Pair(0.3 * pair.downlink))
        assert len(api.evaluate(link, pair, allow_seen=True)["sgcs"]) == 200
        assert len(api.evaluate(link, uma(link.system, 20))["sgcs"]) == 20
