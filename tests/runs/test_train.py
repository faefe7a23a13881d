import numpy as np
import pytest
import yaml

FIELDS = ("bits", "port_power", "sgcs", "nmse_db", "sum_rate", "normalized_gain", "rate")


def test_a_run_leaves_its_table_and_its_files(trained):
    rows = trained.rows
    assert next(iter(rows)) == "cnn+type2+residual"
    baselines = [f"{s}+type2+none" for s in ("strongest", "paired", "static", "wiener", "oracle")]
    assert {*baselines, "cnn+type2+none", "antennas+rel16+none", "perfect"} <= rows.keys()
    for name, row in rows.items():
        assert {
            "snr_db",
            "ports",
            "max_bits",
            *FIELDS,
            *(f"{f}_ci95" for f in FIELDS),
        } <= row.keys()
        assert name in trained.output
        assert name == "perfect" or row["max_bits"] <= 230
    assert [trained.link[key] for key in ("snr_db", "ports", "bits")] == [5, 32, 230]
    assert rows["perfect"]["bits"] is None and rows["perfect"]["sgcs"] == pytest.approx(1)
    assert rows["perfect"]["sum_rate"] > rows["paired+type2+none"]["sum_rate"] > 5
    for metric, count in (("sgcs", 30), ("sum_rate", 6)):
        assert len(trained.samples(metric)) == count
        assert trained.samples(metric).mean() == pytest.approx(trained.link[metric])
    for name in ("link.ckpt", "config.yaml", "curves.csv", "ports.png", "distribution.png"):
        assert (trained.folder / name).stat().st_size > 0
    assert str(trained.folder) in trained.output


def test_seed_changes_training_and_data_seed_the_channels(csilab, trained, tiny_networks):
    again, seeded, redrawn = (
        csilab("train", *tiny_networks, key) for key in ("seed=0", "seed=1", "data.seed=1")
    )
    assert again.rows == trained.rows
    assert seeded.link["sgcs"] != trained.link["sgcs"]
    for name in ("strongest+type2+none", "wiener+type2+none", "perfect"):
        assert seeded.rows[name]["sum_rate"] == trained.rows[name]["sum_rate"]
        assert redrawn.rows[name]["sum_rate"] != trained.rows[name]["sum_rate"]


@pytest.mark.parametrize(
    ("overrides", "method"),
    [
        ("padding=zero loss=bce shortcut=auto snr=mixed ports=orthogonal", "cnn+type2+residual"),
        (
            "system.horizontal=6 system.subbands=13 system.ue_antennas=2 codebook=rel17 "
            "snr=link_budget conditions=hard training.sum_rate.epochs=1",
            "cnn+rel17+residual",
        ),
    ],
)
def test_other_options_train(csilab, tiny_networks, overrides, method):
    result = csilab("train", *tiny_networks, *overrides.split())
    assert result.link["method"] == method
    assert csilab("evaluate", f"run={result.folder}").rows == result.rows


def test_a_covariance_run_keeps_its_own_baselines(csilab, tiny):
    keys = ["selector=covariance", "selector.width=8", "training.selector.epochs=1"]
    result = csilab("train", *tiny, *keys)
    assert result.link["method"] == "covariance+type2+lmmse"
    assert {"periodogram+type2+lmmse", "static_eigen+type2+lmmse"} <= result.rows.keys()
    assert csilab("evaluate", f"run={result.folder}").rows == result.rows


@pytest.mark.parametrize(
    ("overrides", "method"),
    [
        ("selector=periodogram", "periodogram+type2+lmmse"),
        ("selector=paired", "paired+type2+none"),
        ("reconstructor=none", "cnn+type2+none"),
        ("selector=static reconstructor=residual", "static+type2+residual"),
        ("experiment=paper", "cnn+type2+residual"),
    ],
)
def test_the_reconstructor_follows_the_selector(csilab, option, overrides, method):
    config = yaml.safe_load(csilab("train", "--cfg=job", *overrides.split()).output)
    for role, name in zip(
        ("selector", "codebook", "reconstructor"), method.split("+"), strict=True
    ):
        assert config[role]["_target_"] == option(role, name)["_target_"]


def test_a_folder_takes_only_its_own_command(csilab, tiny):
    first = csilab("train", "selector=paired", *tiny)
    before = {file: file.read_bytes() for file in first.folder.iterdir() if file.is_file()}
    assert csilab("train", "selector=paired", *tiny, folder=first.folder).code == 0
    csilab("train", "selector=paired", *tiny, "snr.db=0", folder=first.folder).refused("snr.db=0")
    csilab("evaluate", f"run={first.folder}", folder=first.folder).refused("different command")
    assert before == {file: file.read_bytes() for file in before}


def test_a_file_is_split_and_its_estimates_keep_its_order(csilab, pairs_file, tmp_path):
    keys = ["selector=static", "channel=file", f"channel.path={pairs_file}"]
    result = csilab("train", *keys, f"estimates={tmp_path}/e.npz")
    assert result.metrics["samples"] == 20 and "on 160 samples" in result.output
    estimate, downlink = np.load(tmp_path / "e.npz")["estimate"], np.load(pairs_file)["downlink"]
    units = [x / np.linalg.norm(x, axis=2, keepdims=True) for x in (estimate, downlink)]
    sgcs = (abs((units[0].conj() * units[1]).sum(2)) ** 2).mean((1, 2))
    assert abs(sgcs[:, None] - result.samples("sgcs")).min(0).max() < 1e-5
