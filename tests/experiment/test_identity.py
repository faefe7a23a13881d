"""Nothing is reused after a change to what determines it."""

import csv
import shutil
from contextlib import chdir

import numpy as np
import pytest

from csilab.reporting.collect import collect
from csilab.reporting.settings import settings

BLEND = """
    import torch
    from shares import SHARE
    from csilab.selectors.classical import Static

    class Blend(Static):
        def fit(self, batches):
            super().fit(batches)
            self.mean.copy_(self.mean ** SHARE)

        def forward(self, uplink, request):
            {}
            return super().forward(uplink, request)
"""
OPTION = {"selector/blend.yaml": "_target_: blend.Blend"}


def test_a_mended_fit_is_run_again_and_a_finished_folder_is_kept(csilab, own, small):
    flag = own(OPTION | {"blend.py": BLEND.format("1 / 0"), "shares.py": "SHARE = -1"})
    command = ["train", flag, *small, "selector=blend"]
    crashed = csilab(*command)
    assert "ZeroDivisionError" in crashed.output

    own({"blend.py": BLEND.format("pass"), "shares.py": "SHARE = 1"})
    mended = csilab(*command, folder=crashed.folder)
    assert "selector._target_=blend.Blend has changed" in mended.output
    assert mended.link["sgcs"] == csilab("train", *small, "selector=static").link["sgcs"]
    assert "already finished" in csilab(*command, folder=mended.folder).output

    # A change in a file that the part only imports.
    own({"shares.py": "SHARE = -1"})
    before = (mended.folder / "metrics.json").read_bytes()
    csilab(*command, folder=mended.folder).refused("before a change", "blend.Blend")
    assert (mended.folder / "metrics.json").read_bytes() == before
    scored = csilab("evaluate", flag, f"run={mended.folder}")
    assert "The code of blend.Blend has changed" in scored.output
    other = csilab(*command, "seed=1")
    assert len(settings(collect([mended.folder, other.folder]).jobs)) == 2


def test_a_file_that_a_part_reads_counts(csilab, own, small, tmp_path):
    source = """
        from csilab.selectors.classical import Paired
        class Tabled(Paired):
            def __init__(self, system, table):
                super().__init__(system)
    """
    table = tmp_path / "table.txt"
    flag = own(
        {"tabled.py": source, "selector/tabled.yaml": f"_target_: tabled.Tabled\ntable: {table}"}
    )
    table.write_text("1")
    first = csilab("evaluate", flag, *small, "selector=tabled")
    assert first.code == 0, first.output
    table.write_text("2")
    csilab("evaluate", flag, *small, "selector=tabled", folder=first.folder).refused(
        "selector.table"
    )


@pytest.mark.parametrize(("command", "key"), [("train", "init"), ("evaluate", "run")])
def test_a_run_that_was_trained_anew_is_another_input(csilab, small, tmp_path, command, key):
    base, keys = tmp_path / "base", [*small, "selector=static"]
    typed = [f"{key}={base}", *(keys if command == "train" else [])]
    csilab("train", *keys, folder=base)
    first = csilab(command, *typed)
    assert "already finished" in csilab(command, *typed, folder=first.folder).output
    shutil.rmtree(base)
    csilab("train", *keys, "channel=umi", folder=base)
    csilab(command, *typed, folder=first.folder).refused("choose another folder")


def test_a_simulators_own_key_and_code_count_in_the_cache(csilab, own, small):
    source = """
        from csilab import Pair, UrbanMacro
        class Weaker(UrbanMacro):
            def __init__(self, system, factor, **kwargs):
                super().__init__(system, **kwargs)
                self.factor = factor
            def draw_pass(self, generators, device):
                return Pair(*({} * link for link in super().draw_pass(generators, device)))
    """
    flag = own(
        {
            "weaker.py": source.format("self.factor"),
            "channel/weaker.yaml": "_target_: weaker.Weaker\nfactor: 1",
        }
    )

    def run(*keys):
        return csilab("evaluate", flag, *small, "channel=weaker", *keys)

    first, again, weak = run(), run(), run("channel.factor=0.1")
    assert "Reusing 30 test samples" in again.output and "Reusing" not in weak.output
    assert weak.link["rate"] < first.link["rate"] - 3
    own({"weaker.py": source.format("0.1")})
    assert run().link["rate"] == weak.link["rate"]


def test_a_transfer_table_keeps_the_runs_that_were_scored(csilab, small, tmp_path):
    trained, tested = tmp_path / "ta", tmp_path / "tg"
    for place, (channel, seed) in enumerate([("uma", 0), ("uma", 1), ("umi", 0), ("umi", 1)]):
        keys = ["selector=static", f"channel={channel}", f"seed={seed}"]
        csilab("train", *small, *keys, folder=trained / str(place))
        csilab("evaluate", f"run={trained}/{place}", "channel=uma", folder=tested / str(place))
    shutil.rmtree(trained)
    csilab("train", *small, "selector=static", "channel=cdl_a", folder=trained / "0")
    with chdir(trained):
        assert [len(each.jobs) for each in settings(collect([tested]).jobs)] == [2, 2]
    report = csilab("report", f"runs={tested}")
    with (report.folder / "transfer.csv").open() as file:
        assert {row["trained"] for row in csv.DictReader(file)} == {"channel=uma", "channel=umi"}


def test_estimates_that_another_job_replaced_are_written_again(csilab, small, tmp_path):
    keys = [*small, f"estimates={tmp_path}/e.npz"]
    first = csilab("evaluate", *keys)
    csilab("evaluate", *keys, "ports.count=8")
    assert csilab("evaluate", *keys, folder=first.folder).code == 0
    assert set(np.load(tmp_path / "e.npz")["bits"]) == {230}


def test_estimates_of_a_finished_run_change_nothing_in_it(csilab, trained, tiny_networks, tmp_path):
    folder = shutil.copytree(
        trained.folder, tmp_path / "run", ignore=shutil.ignore_patterns("stages")
    )
    result = csilab("train", *tiny_networks, f"estimates={tmp_path}/e.npz", folder=folder)
    assert result.rows == trained.rows and not (folder / "stages").exists()
    assert len(np.load(tmp_path / "e.npz")["estimate"]) == 30


def test_the_module_that_a_target_names_counts(csilab, own, small):
    source = """
        import functools
        from csilab import Type2
        Mine = functools.partial(Type2, wideband_bits={})
    """
    flag = own({"variants.py": source.format(5), "codebook/mine.yaml": "_target_: variants.Mine"})
    first = csilab("evaluate", flag, *small, "codebook=mine")
    assert first.code == 0, first.output
    own({"variants.py": source.format(1)})
    csilab("evaluate", flag, *small, "codebook=mine", folder=first.folder).refused("variants.Mine")
