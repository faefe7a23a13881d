"""`csilab-evaluate`, with and without `run=DIR`."""

import shutil

import numpy as np
import pytest
import torch
import yaml

from csilab.channels.base import Split
from csilab.channels.deepmimo import DeepMimo
from csilab.channels.files.source import ChannelFile
from csilab.channels.urban import UrbanMacro
from csilab.data.batches import CHUNK_ELEMENTS
from csilab.errors import InputError
from csilab.phy.air import Air
from csilab.phy.records import Pair
from csilab.phy.system import System
from csilab.runs.api import evaluate
from csilab.runs.checkpoint import load


def sgcs(estimate, downlink):
    units = [x / np.linalg.norm(x, axis=2, keepdims=True) for x in (estimate, downlink)]
    return (abs((units[0].conj() * units[1]).sum(2)) ** 2).mean((1, 2))


def config_of(result):
    assert result.code == 0, result.output
    return yaml.safe_load((result.folder / "config.yaml").read_text())


def test_a_trained_covariance_serves_other_port_designs(csilab):
    sizes = [f"data.{split}_samples=40" for split in ("train", "val", "test")]
    small = ["selector=covariance", "selector.width=8", "training.selector.epochs=1", *sizes]
    trained = csilab("train", *small)
    dft = csilab("evaluate", f"run={trained.folder}", "selector.beamforming=dft")
    for method in ("covariance+type2+lmmse", "periodogram+type2+lmmse"):
        assert dft.rows[method]["port_power"] != trained.rows[method]["port_power"]
    assert dft.rows["paired+type2+none"]["sgcs"] == trained.rows["paired+type2+none"]["sgcs"]
    refined = csilab("train", *small, "reconstructor=refined", "training.reconstructor.epochs=0")
    changed = csilab("evaluate", f"run={refined.folder}", "selector.loading=none")
    assert changed.refused("selector.loading=none", "reconstructor")


def test_the_default_is_type2_on_a_runs_own_drops(csilab, trained, tiny):
    found, expected = csilab("evaluate", *tiny).link, trained.rows["strongest+type2+none"]
    assert found["method"] == "strongest+type2+none"
    assert (found["sgcs"], found["sum_rate"]) == (expected["sgcs"], expected["sum_rate"])


def test_a_schedule_that_fits_no_part_is_refused(csilab):
    assert csilab("evaluate", "training.sum_rate.epochs=3").refused("needs a reconstructor")


def test_a_run_gives_its_recorded_score_again(csilab, trained, tmp_path):
    shutil.copy(trained.folder / "link.ckpt", tmp_path)
    assert csilab("evaluate", f"run={tmp_path}").rows == trained.rows


def test_only_typed_keys_change_the_stored_config(csilab, tiny):
    keys = ["selector=wiener", "snr=mixed", "snr.db=0", "ports.count=16", "codebook=rel17"]
    run = csilab("train", *tiny, *keys, "channel=umi", "channel.indoor_share=0.5")
    stored = config_of(run)
    # The default's own value, and a key that the default codebook lacks.
    typed = ["snr.db=5", "codebook.param_combination=2"]
    changed = config_of(csilab("evaluate", f"run={run.folder}", *typed))
    assert changed["snr"] == stored["snr"] | {"db": 5}
    assert changed["codebook"] == stored["codebook"] | {"param_combination": 2}
    assert all(
        changed[group] == stored[group] for group in ("channel", "ports", "data", "selector")
    )

    replaced = config_of(csilab("evaluate", f"run={run.folder}", "channel=umi", "snr=fixed"))
    assert replaced["channel"]["indoor_share"] == 0.8
    assert (replaced["snr"]["db"], replaced["snr"]["low_db"]) == (5, None)


def test_what_the_weights_allow_may_change(csilab, trained, pairs_file):
    run = f"run={trained.folder}"
    fewer = csilab("evaluate", run, "ports.count=16", "system.users=2", "data.test_samples=8")
    assert (fewer.link["ports"], fewer.link["bits"], len(fewer.samples("sum_rate"))) == (16, 118, 4)
    assert csilab("evaluate", run, "codebook=rel17").link["method"] == "cnn+rel17+residual"
    plain = csilab("evaluate", run, "reconstructor=none").link
    assert plain["sum_rate"] == trained.rows["cnn+type2+none"]["sum_rate"]
    on_file = csilab("evaluate", run, "channel=file", f"channel.path={pairs_file}", "snr.db=-5")
    assert (on_file.metrics["samples"], on_file.link["snr_db"]) == (200, -5)
    assert "wiener+type2+none" in on_file.rows


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("system.subbands=4", "system.subbands=4"),
        ("system=dense_urban", "does not fit the trained selector"),
        ("ports=orthogonal", "ports.oversampling=1"),
        ("padding=zero", "padding.mode=zero"),
        ("shortcut.w=0.5", "shortcut.w=0.5"),
        ("selector=paired", "selector=paired"),
        ("codebook=evcsinet", "codebook=evcsinet"),
        ("seed=1", "already trained"),
        ("training.selector.epochs=3", "already trained"),
        ("snr.dbb=3", "snr.dbb=3"),
        ("logger.mod=online", "logger.mod=online"),
        ("prots.count=3", "did you mean ports.count"),
    ],
)
def test_what_they_do_not_allow_is_refused(csilab, trained, override, words):
    assert csilab("evaluate", f"run={trained.folder}", override).refused(words)


def test_a_sweep_over_a_run_goes_on_past_a_bad_job(csilab, trained):
    result = csilab("evaluate", "-m", f"run={trained.folder}", "ports.count=0,8", "estimates=e.npz")
    assert result.code == 1 and "Traceback" not in result.output
    assert np.load(result.folder / "1/e.npz")["bits"].tolist() == [62] * 30


def test_a_method_whose_pilots_fill_the_band_has_no_rate(csilab, tiny):
    result = csilab("evaluate", *tiny, "ports.count=200", "conditions.pilot_overhead=true")
    assert result.link["sum_rate"] == 0 < result.rows["perfect"]["sum_rate"]


def test_a_covariance_links_estimates_keep_their_places(csilab, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("csilab.data.batches.COVARIANCE_ENTRIES", 10 * 128**2)
    keys = ["selector=periodogram", "data.test_samples=33", f"estimates={tmp_path}/e.npz"]
    result = csilab("evaluate", *(key for key in tiny if "test_samples" not in key), *keys)
    downlink = UrbanMacro(System()).sample(33, 0, Split.TEST).downlink.numpy()
    found = sgcs(np.load(tmp_path / "e.npz")["estimate"], downlink)
    np.testing.assert_allclose(found, result.samples("sgcs"), atol=1e-5)


def test_the_python_call_scores_as_the_command_does(csilab, trained, pairs_file, monkeypatch):
    result = csilab(
        "evaluate", f"run={trained.folder}", "channel=file", f"channel.path={pairs_file}"
    )
    monkeypatch.setitem(CHUNK_ELEMENTS, "cpu", 35 * 256)
    with np.load(pairs_file) as file:
        pair = Pair(file["downlink"].astype(complex), file["uplink"])
    scores = evaluate(load(trained.folder), pair)
    for metric in ("sgcs", "port_power", "sum_rate", "bits"):
        np.testing.assert_allclose(scores[metric], result.samples(metric), rtol=1e-3)


def test_the_python_call_refuses_other_channels(make_link, uma):
    link, (downlink, uplink) = make_link(System(), "strongest"), uma(System(), 6)
    for pair, cause in (
        (Pair(downlink[:, 0], uplink), r"downlink is \[6, 32, 8\]"),
        (Pair(downlink, uplink[:5]), r"uplink is \[5, 1, 32, 8\]"),
        (Pair(downlink[:0]), "one or more"),
        (Pair(downlink, uplink / 0), "sample 0 of the uplink has a mean power of"),
        (Pair(downlink * torch.arange(-4, 2).view(6, 1, 1, 1), uplink), "sample 4 of the downlink"),
        (Pair(downlink * 1e-15, uplink), "drop or rescale"),
        (Pair(downlink * 1e7, uplink), "no path loss"),
        (Pair(downlink / downlink.abs().max(), uplink), "no path loss"),
        (downlink, "must be a Pair"),
        (Pair(downlink), "needs an uplink"),
    ):
        with pytest.raises(InputError, match=cause):
            evaluate(link, pair)
    with pytest.raises(InputError, match="different systems"):
        evaluate(link, Pair(downlink, uplink), Air(System(users=2)))
    unscaled = Pair(downlink.numpy()[::-1], 1e7 * uplink.numpy())
    assert "rate" not in evaluate(link, unscaled, Air(System(), has_path_loss=False))


def test_the_python_call_teaches_a_link_nothing(trained, uma):
    link, pair = load(trained.folder), uma(System(), 20)
    expected = evaluate(link, pair)
    link.selector.train()
    torch.testing.assert_close(evaluate(link, pair), expected, rtol=0, atol=0)
    assert link.selector.network.training and not link.reconstructor.training


def test_estimates_stand_as_the_input_does(csilab, pairs_file, tmp_path):
    pairs = {name: np.load(pairs_file)[name][:23] for name in ("downlink", "uplink")}
    pairs["downlink"][[0, 7, 22]] = 0
    np.savez(tmp_path / "gaps.npz", **pairs)
    keys = ["channel=file", f"channel.path={tmp_path}/gaps.npz", f"estimates={tmp_path}/e.npz"]
    kept = np.delete(np.arange(23), [0, 7, 22])
    for more, names in (
        (["selector=antennas", "codebook=rel16"], {"estimate", "bits"}),
        (["codebook=ideal"], {"estimate"}),
    ):
        result = csilab("evaluate", *keys, *more)
        with np.load(tmp_path / "e.npz") as file:
            written = dict(file)
        assert written.keys() == names and written["estimate"].shape == (23, 1, 32, 8)
        found = sgcs(written["estimate"][kept], pairs["downlink"][kept])
        np.testing.assert_allclose(found, result.samples("sgcs"), atol=1e-5)
        assert not any(values[[0, 7, 22]].any() for values in written.values())
        if "bits" in names:
            np.testing.assert_array_equal(written["bits"][kept], result.samples("bits"))
    assert csilab("evaluate", *keys[:2], f"estimates={tmp_path}/gaps.npz").refused("something else")


@pytest.fixture(scope="module")
def on_file(csilab, pairs_file):
    """A run that was trained on `pairs_file`. Its ports are static, so no noise moves a score."""
    return csilab("train", "selector=static", "channel=file", f"channel.path={pairs_file}")


def same_samples(result, run):
    return np.allclose(*(np.sort(each.samples("sgcs")) for each in (result, run)), atol=1e-5)


def test_a_copy_of_the_training_file_is_scored_on_its_test_part(
    csilab, on_file, pairs_file, tmp_path
):
    keys = ["channel=file", f"channel.path={pairs_file}", f"output={tmp_path}/converted.h5"]
    assert csilab("simulate", *keys).code == 0
    shutil.copyfile(pairs_file, tmp_path / "copy.npz")
    for name in ("copy.npz", "converted.h5"):
        result = csilab("evaluate", f"run={on_file.folder}", f"channel.path={tmp_path / name}")
        assert result.rows == on_file.rows and "only their test part" in result.output
    assert csilab("evaluate", f"run={on_file.folder}", "data.seed=1").refused("data.seed=1")


@pytest.mark.parametrize(
    "keys",
    [
        "channel.split=shuffle data.seed=3",
        "channel.uplink=false channel.path_loss=false",
        "channel.test_path={file}",
        "channel.conjugate=true channel.antenna_order=[vertical,horizontal,polarization]",
    ],
)
def test_other_keys_do_not_bring_training_samples_back(csilab, on_file, pairs_file, keys):
    result = csilab("evaluate", f"run={on_file.folder}", *keys.format(file=pairs_file).split())
    assert result.metrics["samples"] == 20 and "180 of 200 samples" in result.output
    assert same_samples(result, on_file) or "conjugate" in keys


def test_training_samples_are_known_in_another_file(csilab, on_file, pairs_file, uma, tmp_path):
    downlink, run = np.load(pairs_file)["downlink"], f"run={on_file.folder}"
    merged = np.concatenate([0.37 * downlink[::-1], uma(System(), 11).downlink.numpy()])
    np.savez(tmp_path / "merged.npz", downlink=merged)
    assert csilab("evaluate", run, f"channel.path={tmp_path}/merged.npz").metrics["samples"] == 31

    seen = ChannelFile(System(), pairs_file).part(Split.VALIDATION, 0).rows
    np.savez(tmp_path / "seen.npz", downlink=downlink[seen])
    assert csilab("evaluate", run, f"channel.path={tmp_path}/seen.npz").refused("nothing to score")


def test_a_run_inherits_what_its_init_has_seen(csilab, on_file, pairs_file, tiny):
    keys = ["selector=static", f"init={on_file.folder}"]
    file = ["channel=file", f"channel.path={pairs_file}"]
    assert csilab("train", *keys, *file, "data.seed=1").refused("init=", "test samples")
    later = csilab("train", *keys, *tiny)
    assert csilab("evaluate", f"run={later.folder}", *file).metrics["samples"] == 20


def test_nothing_is_fitted_on_a_file_that_is_scored(csilab, pairs_file):
    file = ["channel=file", f"channel.path={pairs_file}"]
    assert not any(name.startswith(("static", "wiener")) for name in csilab("evaluate", *file).rows)
    assert csilab("evaluate", *file, "selector=wiener").refused("must be trained first")


def test_deepmimo_keeps_its_test_users_and_its_order(csilab, write_scenario, tmp_path):
    scenario = write_scenario(tmp_path / "scenario")
    keys = ["channel=deepmimo", f"channel.path={scenario}", "system.polarizations=1"]
    run = csilab("train", "selector=static", *keys)
    stored, moved = f"run={run.folder}", shutil.copytree(scenario, tmp_path / "moved")
    assert csilab("evaluate", stored, f"channel.path={moved}").rows == run.rows
    assert same_samples(csilab("evaluate", stored, "channel.tile_m=7", "channel.guard_m=0"), run)
    turned = csilab("evaluate", stored, "channel.bearing_deg=20", "system.tilt_deg=0")
    assert turned.metrics["samples"] == run.metrics["samples"] < 30

    result = csilab("evaluate", *keys, f"estimates={tmp_path}/e.npz")
    source, estimate = (
        DeepMimo(System(polarizations=1), scenario),
        np.load(tmp_path / "e.npz")["estimate"],
    )
    assert len(estimate) == 144 and not estimate[::4].any()
    users, _ = source.positions()
    found = sgcs(estimate[users], source.pairs(users).downlink.numpy())
    np.testing.assert_allclose(found, result.samples("sgcs"), atol=1e-5)


@pytest.mark.gpu
def test_a_run_from_the_gpu_scores_the_same_on_the_cpu(csilab, tiny_networks):
    trained = csilab("train", *tiny_networks, "trainer.accelerator=auto")
    assert "(cuda)" in trained.output
    result = csilab("evaluate", f"run={trained.folder}")
    for name, row in trained.rows.items():
        assert result.rows[name]["sgcs"] == pytest.approx(row["sgcs"], abs=0.01)
