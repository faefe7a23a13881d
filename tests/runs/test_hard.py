"""`conditions=hard` through the commands, the hard columns, and the shipped models."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import csilab as api
from csilab.runs.builtin import FOLDER, catalog

ALONE = ["baselines=none"]
REL16 = ["selector=antennas", "codebook=rel16"]
HARD = "conditions=hard"


def conditions(result):
    assert result.code == 0, result.output
    return yaml.safe_load((result.folder / "config.yaml").read_text())["conditions"]


def test_the_rows_of_an_independent_implementation(csilab):
    """Its figures are before the pilots' overhead, and good to about 1 %."""
    common = [*REL16, HARD, *ALONE, "conditions.pilot_overhead=false", "data.test_samples=5000"]
    two, one = (csilab("evaluate", *common, *more) for more in ([], ["codebook.r=1"]))
    for row, bits, sgcs, rate in (
        (one.link, 170, 0.776, 14.9),
        (two.link, 173, 0.796, 15.55),
        (two.rows["perfect"], None, 0.973, 24.1),
    ):
        assert row["max_bits"] == bits and row["sgcs"] == pytest.approx(sgcs, rel=0.01)
        assert row["sum_rate"] == pytest.approx(rate, rel=0.025)


@pytest.fixture(scope="module")
def default(csilab, tiny):
    return csilab("evaluate", *tiny[1:], hard_column=True), csilab("evaluate", *tiny[1:], HARD)


def test_the_hard_columns_are_the_table_of_hard_conditions(default):
    ideal, hard = default
    for method, row in ideal.rows.items():
        for name in ("sum_rate", "link_ratio", "sum_rate_ci95"):
            assert row[f"hard_{name}"] == pytest.approx(hard.rows[method][name], rel=1e-5)
    assert ideal.link["hard_sum_rate"] < ideal.link["sum_rate"]
    assert "Hard sum rate" in ideal.output and "the paper's flat subbands" in ideal.output
    assert "hard_sum_rate" not in hard.link and "net of pilots" in hard.output


def test_each_baseline_has_its_own_search_setting_and_alpha(default):
    rows = default[1].rows
    assert rows["antennas+rel16+none"]["note"] == "param_combination=6, r=2"
    assert rows["paired+type2+none"]["note"] == "search=timed"
    assert rows["strongest+type2+none (eigenvector)"]["link_ratio"] > 1
    assert rows["perfect"]["alpha"] < rows["antennas+rel16+none"]["alpha"]


def test_a_trained_link_has_hard_columns(csilab, tiny_networks):
    trained = csilab("train", *tiny_networks, *ALONE, "snr.db=0", hard_column=True)
    assert "Each block of the uplink has an SNR of 0 dB" in trained.output
    assert csilab("evaluate", f"run={trained.folder}", hard_column=True).link == trained.link
    assert trained.metrics["hard"]["rows"][0]["method"] == trained.link["method"]


def test_nothing_is_chosen_on_the_test_samples(csilab):
    rows = [
        csilab("evaluate", HARD, "data.val_samples=40", f"data.test_samples={count}").rows
        for count in (5, 60)
    ]
    chosen = [{m: (row["alpha"], row["note"]) for m, row in each.items()} for each in rows]
    assert chosen[0] == chosen[1]


def test_the_best_rel16_stands_beside_a_lesser_one(csilab, tiny):
    rows = csilab("evaluate", *tiny[1:], HARD, *REL16, "codebook.search=plain").rows
    assert rows["antennas+rel16+none (rel16)"]["link_ratio"] < 0.98
    assert "antennas+rel16+none (rel16)" not in csilab("evaluate", *tiny[1:], HARD, *REL16).rows


@pytest.mark.parametrize("old", [True, False])
def test_rel16_never_beats_the_best_rel16(csilab, tiny, old):
    run = [f"run={Path(__file__).parents[1]}/fixtures/v1/rel16.ckpt"]
    # Behind one path, no report reaches its largest size.
    sparse = [*tiny[1:], *REL16, "channel=rays", "channel.rays=1", "snr.downlink_db=40"]
    rows = csilab("evaluate", HARD, *(run if old else sparse)).rows
    assert rows.get("antennas+rel16+none (rel16)", {"link_ratio": 1})["link_ratio"] <= 1.01


@pytest.mark.parametrize(
    ("typed", "key", "value"),
    [
        ("snr.db=5", "sounding_budget", False),
        ("snr=fixed", "sounding_budget", False),
        ("snr.csi_rs_db=0", "csi_rs_noise", False),
        ("channel.reciprocity=shared_powers", "reciprocity", None),
        ("codebook.search=coherent", "search", None),
    ],
)
def test_a_typed_key_wins_over_hard_conditions(csilab, tiny, default, option, typed, key, value):
    result = csilab("evaluate", *tiny[1:], HARD, *ALONE, typed)
    assert conditions(result) == option("conditions", "hard") | {key: value}
    assert result.link["sgcs"] != default[1].link["sgcs"]
    assert f"but for conditions.{key}=" in result.output


@pytest.mark.parametrize(
    "key",
    [
        "resource_blocks=false",
        "precoder_blocks=4",
        "csi_rs_noise=false",
        "pilot_overhead=false",
        "pilot_elements=8",
        "sounding_budget=false",
        "sounding_gain_db=0",
        "calibration_gain_db=0",
        "calibration_phase_deg=0",
        "timing_offset_ns=0",
        "uplink_timing_offset_ns=0",
        "timing=extreme",
        "reciprocity=full",
        "search=eigenvector",
        "regularization=1",
    ],
)
def test_each_part_of_the_conditions_has_its_own_key(csilab, tiny, default, key):
    result = csilab("evaluate", *tiny[1:], HARD, *ALONE, f"conditions.{key}")
    assert result.link["sum_rate"] != default[1].link["sum_rate"]


@pytest.fixture(scope="module")
def blocks_file(csilab, tmp_path_factory):
    path = tmp_path_factory.mktemp("blocks") / "blocks.npz"
    assert csilab("simulate", HARD, "num_samples=40", f"output={path}").code == 0
    return path


def test_files_on_resource_blocks_go_out_and_in(csilab, blocks_file, tmp_path):
    with np.load(blocks_file) as file:
        downlink, uplink, settings = (
            file["downlink"],
            file["uplink"],
            json.loads(str(file["settings"])),
        )
    assert downlink.shape == (40, 1, 32, 32) and settings["channel"]["reciprocity"] == "tr38901"
    assert np.array_equal(api.simulate(40, HARD).uplink, uplink)
    np.savez(bare := tmp_path / "bare.npz", downlink=downlink, uplink=uplink)
    np.save(tones := tmp_path / "tones.npy", downlink.repeat(12, -1)[:, 0])
    out, common = tmp_path / "out.npz", [HARD, *REL16, *ALONE, "channel=file"]
    own = csilab("evaluate", *common, f"channel.path={blocks_file}", f"estimates={out}")
    assert csilab("evaluate", *common, f"channel.path={bare}").link == own.link
    axes = ["channel.axes=[sample,antenna,subcarrier]", "channel.path_loss=true"]
    assert (
        csilab("evaluate", *common, f"channel.path={tones}", *axes).link["sgcs"] == own.link["sgcs"]
    )
    estimate = np.load(out)["estimate"]
    assert np.array_equal(estimate[..., 0::2], estimate[..., 1::2])
    true, found = (x / np.linalg.norm(x, axis=2, keepdims=True) for x in (1e6 * downlink, estimate))
    assert (abs((true * found.conj()).sum(2)) ** 2).mean() == pytest.approx(
        own.link["sgcs"], abs=1e-5
    )
    link = api.FeedbackLink(s := api.System(), api.PlainAntennas(), api.Rel16(s, on_blocks=True))
    scores = api.evaluate(link, api.Pair(*map(torch.from_numpy, (downlink, uplink))), api.air(HARD))
    assert scores["sum_rate"].mean() == pytest.approx(own.link["sum_rate"], rel=1e-5)


def test_a_file_of_subband_centers_is_refused(csilab, pairs_file, tmp_path):
    np.savez(bare := tmp_path / "bare.npz", downlink=np.load(pairs_file)["downlink"])
    for path in (pairs_file, bare):
        result = csilab("evaluate", HARD, *REL16, "channel=file", f"channel.path={path}")
        assert result.refused("has 8 entries", "need 32", "conditions=ideal")


def test_a_file_of_blocks_names_the_conditions_that_read_it(csilab, blocks_file):
    path = f"channel.path={blocks_file}"
    assert csilab("evaluate", "channel=file", path).refused("resource block", HARD)
    best = json.loads((csilab("inspect", path).folder / "readings.json").read_text())[0]
    assert HARD in best and csilab("evaluate", *best, *ALONE).link["sum_rate"] > 0


def test_what_would_have_no_effect_is_refused(csilab, pairs_file):
    assert csilab("simulate", "conditions.timing_offset_ns=9").refused("acts on a link")
    assert csilab("evaluate", "conditions.precoder_blocks=4").refused("resource_blocks is false")
    assert csilab("evaluate", HARD, "hard_column=false").refused("no effect")
    assert csilab("evaluate", HARD, "conditions.sounding_budget=true", "snr.db=0").refused(
        "replaces"
    )
    assert csilab("evaluate", *REL16, "+codebook.on_blocks=true").refused("resource_blocks")
    assert csilab("evaluate", "alternatives=[builtin:decoder]").refused("need conditions=hard")
    assert csilab("evaluate", HARD, "alternatives=builtin:paper").refused("square brackets")
    assert csilab("evaluate", "run=builtin:best").refused("builtin:decoder", "builtin:paper")


def test_the_choice_between_two_links_loses_to_neither(csilab):
    sizes = ["data.val_samples=600", "data.test_samples=500", HARD, *ALONE]
    own = ["selector=paired", "codebook=rel17", "ports.count=16"]
    shared = ["run=builtin:decoder", "reconstructor.error=false"]
    either = csilab("evaluate", *sizes, *own, "alternatives=[builtin:decoder]")
    best = max(csilab("evaluate", *sizes, *each).link["sum_rate"] for each in (own, shared))
    assert either.link["sum_rate"] > 0.995 * best and either.link["own_ports"] < 8
    assert either.link["method"] == "paired+rel17+none or another"


@pytest.mark.parametrize("name", sorted(catalog()))
def test_a_shipped_model_gives_its_recorded_score(csilab, name):
    record = catalog()[name]
    result = csilab("evaluate", f"run=builtin:{name}", *ALONE, *record["check"].split())
    for metric in ("sgcs", "sum_rate"):
        assert result.link[metric] == pytest.approx(record[metric], rel=3e-3)


def test_a_report_has_a_mean_error_row_for_each_search(csilab):
    result = csilab(
        "evaluate", "run=builtin:decoder", "data.val_samples=100", "data.test_samples=50"
    )
    names = [
        f"antennas+rel16+{r}{s}"
        for s in ("", " (plain)")
        for r in ("decoder", "none", "mean_error")
    ]
    assert list(result.rows)[:6] == names and not any("(rel16)" in name for name in result.rows)
    assert "With search=plain, the link has" in result.output
    # Links that share a report must score as they would alone.
    alone = csilab(
        "evaluate",
        HARD,
        *REL16,
        *ALONE,
        "codebook.search=plain",
        "data.val_samples=100",
        "data.test_samples=50",
    )
    assert result.rows[names[4]]["sum_rate"] == alone.link["sum_rate"]


def test_python_refuses_a_trusting_ue_under_hard_conditions(csilab, blocks_file):
    pair, air = api.load_channels(blocks_file, HARD), api.air(HARD)
    with pytest.raises(api.InputError, match="trusts its clock"):
        api.evaluate(api.load("builtin:paper"), pair, air)
    found = api.evaluate(api.load("builtin:paper", conditions="hard"), pair, air)
    file = ["channel=file", f"channel.path={blocks_file}"]
    expected = csilab("evaluate", "run=builtin:paper", HARD, *ALONE, *file).link
    assert found["sum_rate"].mean() == pytest.approx(expected["sum_rate"], rel=1e-5)


def test_the_shipped_models_are_small_and_all_recorded():
    files = list(FOLDER.glob("*.ckpt"))
    assert {file.stem for file in files} == catalog().keys()
    assert sum(file.stat().st_size for file in files) < 25e6


@pytest.mark.parametrize(
    "changes",
    [
        "codebook.search=plain",
        "codebook.param_combination=3",
        "codebook.param_combination=8",
        "reconstructor.uplink=false",
        "snr.db=-60",
        "channel=umi",
        "channel=cdl_c snr.downlink_db=15",
    ],
)
def test_the_shipped_decoder_beats_its_report_elsewhere_too(csilab, changes):
    sizes = ["data.val_samples=200", "data.test_samples=300"]
    plain = "+baselines.report={selector:link,codebook:link}"
    result = csilab("evaluate", "run=builtin:decoder", *sizes, *ALONE, plain, *changes.split())
    assert result.rows["antennas+rel16+none"]["link_ratio"] > 1
