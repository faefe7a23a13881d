"""The table's baselines are config, and one that is missing says why."""

import pytest

from csilab.codebooks.nr.rel16 import Rel16
from csilab.phy.system import System

REL16 = "antennas+rel16+none"
ONLY_REL16 = [
    f"baselines.{name}=null" for name in ("static", "wiener", "oracle", "oracle_downlink")
]


@pytest.mark.parametrize(
    "override",
    ["system.horizontal=6", "system.horizontal=8", "system.polarizations=1", "ports.count=1"],
)
def test_a_baseline_that_cannot_apply_says_why(csilab, tiny, override):
    result = csilab("evaluate", *tiny, *ONLY_REL16, override)
    [note] = result.metrics["notes"]
    assert REL16 not in result.rows and note in result.output
    assert "rel16 (" in note and ("the link sent 13" in note) == (override == "ports.count=1")


@pytest.mark.parametrize("bits", [64, 120, 280])
def test_rel16_follows_the_bits_that_the_link_sent(csilab, own, tiny, bits):
    source = """
        import torch
        import csilab

        class Signs(csilab.Codebook):
            def __init__(self, bits):
                super().__init__()
                self.size = bits
            def encode(self, measurement):
                signs = (measurement.channel.real.flatten(1)[:, :32] > 0).long()
                return csilab.Report(signs, torch.full((len(signs),), self.size))
            def decode(self, report, groups):
                return csilab.Feedback((report.fields - 0.5 + 0j)[:, None, :, None])
    """
    flag = own({"signs.py": source, "codebook/signs.yaml": f"_target_: signs.Signs\nbits: {bits}"})
    result = csilab("evaluate", flag, *tiny, *ONLY_REL16, "selector=antennas", "codebook=signs")
    chosen = int(
        result.rows[REL16]["note"].removeprefix("param_combination=").removesuffix(", r=1")
    )
    sizes = {c: Rel16(System(), param_combination=c).max_bits for c in range(1, 7)}
    assert chosen == max(c for c, size in sizes.items() if size <= bits)


def test_users_add_drop_and_name_rows(csilab, tiny):
    added = [
        "+baselines.port={selector:paired,codebook:rel17,name:Rel-17}",
        "+baselines.coarse={selector:paired,set:{codebook:{phase_bits:2}},codebook:type2}",
    ]
    result = csilab(
        "train", *tiny, "selector=wiener", *added, "~baselines.oracle", "name='My link'"
    )
    assert "oracle+type2+none" not in result.rows and "My link" in result.output
    assert (result.link["method"], result.link["name"]) == ("wiener+type2+none", "My link")
    assert result.rows["paired+rel17+none"]["name"] == "Rel-17"
    assert result.rows["paired+type2+none (coarse)"]["bits"] == 6 + 5 * 32
    alone = csilab("evaluate", *tiny, "selector=paired", "codebook=rel17", "baselines=none")
    assert list(alone.rows) == ["paired+rel17+none", "perfect"]
    assert alone.link["sum_rate"] == result.rows["paired+rel17+none"]["sum_rate"]
    again = csilab("evaluate", f"run={result.folder}", "~baselines.static", "baselines.paired=null")
    assert result.rows.keys() - again.rows.keys() == {"static+type2+none", "paired+type2+none"}


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("{selector:pairde}", "selector=pairde must be one of"),
        ("{selectr:paired}", "did you mean baselines.mine.selector"),
        ("{selector:cnn}", "must be trained first"),
        ("{selector:paired,codebook:rel16}", "left out"),
        ("{selector:paired,set:{snr:{db:30}}}", "snr.db must be a key of its own parts"),
        ("{selector:paired,set:{ports:{cuont:16}}}", "ports.cuont"),
        ("{selector:antennas,codebook:dft,like:[codebook.bist]}", "codebook.bist"),
        ("{selector:paired,set:3}", "must be a group"),
        ("{run:nowhere}", "baselines.mine.run=nowhere"),
    ],
)
def test_a_typed_baseline_that_cannot_stand_is_refused(csilab, entry, words):
    assert csilab("evaluate", f"+baselines.mine={entry}").refused(words)


def test_a_method_does_not_beat_itself(csilab):
    keys = ["experiment=clustering", "system.horizontal=8", "codebook.bits=3", "baselines=none"]
    same = "+baselines.same={selector:antennas,codebook:kmeans,like:[codebook.bits],name:same}"
    result = csilab("train", *keys, same, "data.train_samples=12000", "data.test_samples=100")
    assert result.rows["antennas+kmeans+none (same)"]["sgcs"] == result.link["sgcs"]


def test_a_trained_run_stands_as_a_baseline(csilab, trained, tiny):
    entry = f"+baselines.paper.run={trained.folder}"
    row = csilab("evaluate", *tiny, "baselines=none", entry).rows["cnn+type2+residual"]
    assert row["sum_rate"] == trained.link["sum_rate"]
    assert csilab("evaluate", entry, "system.subbands=4").refused("system.subbands=4")


def test_a_trained_baseline_is_not_scored_on_what_it_has_seen(csilab, pairs_file):
    file = ["channel=file", f"channel.path={pairs_file}", "baselines=none"]
    entry = f"+baselines.old.run={csilab('train', 'selector=static', *file).folder}"
    assert csilab("evaluate", *file, entry).metrics["samples"] == 20
    assert csilab("train", "selector=wiener", *file, entry, "data.seed=1").refused("test samples")
