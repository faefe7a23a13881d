"""The report, on jobs whose numbers are written here."""

import copy
import csv
import io
import json
import math
import sys

import numpy as np
import pytest
import torch
import yaml
from hydra import compose, initialize_config_module
from matplotlib.figure import Figure
from omegaconf import OmegaConf
from scipy import stats

from csilab import cli
from csilab.codebooks.evcsinet import EvCsiNet
from csilab.errors import InputError
from csilab.link import FeedbackLink
from csilab.phy.system import System
from csilab.reporting import formats, tables
from csilab.reporting.collect import collect
from csilab.reporting.costs import costs, link_costs
from csilab.reporting.figures import fig2, fig3, fig4, payload
from csilab.reporting.figures.overview import overview
from csilab.reporting.figures.style import plain
from csilab.reporting.flops import FlopCounter
from csilab.reporting.means import Mean
from csilab.reporting.settings import settings
from csilab.runs.jobs import Job
from csilab.selectors.classical import Strongest

BASELINE = "strongest+type2+none"


@pytest.fixture(scope="module")
def base():
    with initialize_config_module("csilab.conf", version_base="1.3"):
        cfg = compose("train", ["selector=paired"], return_hydra_config=True)
    choices = {key: value for key, value in cfg.hydra.runtime.choices.items() if key in cfg}
    config = OmegaConf.to_container(OmegaConf.masked_copy(cfg, [k for k in cfg if k != "hydra"]))
    return config | {"command": "train", "choices": choices}


@pytest.fixture
def job(base, tmp_path):
    def write(name, rate, changes=(), bits=230, method="paired+type2+none"):
        config, folder = copy.deepcopy(base), tmp_path / "runs" / str(name)
        for key, value in dict(changes).items():
            group, _, last = key.rpartition(".")
            (config[group] if group else config)[last] = value
        rates = {
            method: rate,
            BASELINE: 10.0,
            "paired+type2+none": rate if method.endswith("none") else 8,
        }
        rows = [
            {"method": each, "snr_db": config["snr"]["db"], "ports": 32, "bits": bits, "note": None}
            | dict.fromkeys(("sgcs", "normalized_gain", "port_power"), value / 20)
            | {"sum_rate": value, "sum_rate_ci95": 0.5, "link_ratio": rate / value}
            for each, value in rates.items()
        ]
        folder.mkdir(parents=True)
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        (folder / "metrics.json").write_text(json.dumps({"rows": rows, "notes": []}))
        users = {f"{each}/user_rate": np.linspace(0, value, 101) for each, value in rates.items()}
        np.savez(folder / "samples.npz", **users)
        points = [
            f"{stage},{epoch},{rate * epoch / 40},{rate * epoch / 2}"
            for stage in ("selector", "reconstructor")
            for epoch in range(3)
        ]
        header = "stage,epoch,val_port_power,val_sum_rate"
        (folder / "curves.csv").write_text("\n".join([header, *points]))
        return Job(folder)

    return write


def parsed(table):
    return list(csv.DictReader(io.StringIO(formats.as_csv(table))))


def test_seeds_are_averaged_with_students_interval_and_nothing_else_is(job):
    rates = [12.0, 13.0, 15.0]
    jobs = [job(seed, rate, {"seed": seed}) for seed, rate in enumerate(rates)]
    jobs += [job("other", 9.0, {"snr.db": -5, "cache": "elsewhere"}), job("repeat", 99.0)]
    table = tables.results(settings(jobs))
    three, one, *baselines = parsed(table)
    low, high = stats.t.interval(0.95, 2, scale=stats.sem(rates))
    assert (three["snr.db"], three["seeds"], one["snr.db"], one["seeds"]) == ("5", "3", "-5", "1")
    assert float(three["sum_rate"]) == pytest.approx(np.mean(rates))
    assert float(three["sum_rate_ci95_seeds"]) == pytest.approx((high - low) / 2)
    assert (one["sum_rate_ci95_seeds"], one["sum_rate_ci95_samples"]) == ("", "0.5")
    assert {row["method"] for row in baselines} == {BASELINE}
    text = formats.as_markdown(table)
    assert "| 13.33 ± 3.79 |" in text and "| 9.00 ± 0.50† |" in text and "† marks" in text


def test_keys_that_vary_together_are_all_named_and_those_of_an_option_are_not(job):
    changes = {"choices.loss": "bce", "loss": {"_target_": "other"}, "ports.count": 16}
    found = settings([job(0, 1.0), job(1, 2.0, changes)])
    assert [s.label for s in found] == ["loss=focal, ports.count=32", "loss=bce, ports.count=16"]


def test_a_file_that_changed_under_its_path_is_another_setting(job):
    jobs = [job(seed, 1.0, {"seed": seed, "source": {"hash": seed}}) for seed in range(2)]
    assert len({setting.label for setting in settings(jobs)}) == 2


def test_a_baseline_names_the_values_that_share_its_result(job):
    jobs = [job(count, 12.0, {"ports.count": count}, min(count, 32)) for count in (16, 32, 48, 64)]
    rows = [row for row in parsed(tables.results(settings(jobs))) if row["method"] == BASELINE]
    assert [row["ports.count"] for row in rows] == ["16", "32 / 48 / 64"]


def test_users_percentiles(job):
    row = parsed(tables.users(settings([job(0, 10.0), job(1, 20.0, {"seed": 1})])))[0]
    levels = [float(row[f"user_rate_p{level}"]) for level in (5, 50, 95)]
    assert levels == pytest.approx([0.75, 7.5, 14.25])


def test_a_half_done_sweep_names_each_missing_job(job, tmp_path):
    jobs = [job(number, 1.0, {"snr.db": number}) for number in range(3)]
    (jobs[1].folder / "metrics.json").unlink()
    (jobs[2].folder / "metrics.json").write_text('{"rows": [')
    plan = {"command": "train", "grid": True, "fixed": {}, "swept": {"snr.db": list("0123")}}
    (tmp_path / "runs/sweep.json").write_text(json.dumps(plan))
    found = collect([tmp_path])
    assert [each.folder for each in found.jobs] == [jobs[0].folder]
    assert [line.partition(" (")[2] for line in found.missing] == [
        "snr.db=1) has not finished",
        "snr.db=2) is damaged",
        "snr.db=3) has not started",
    ]
    with pytest.raises(InputError, match="holds no finished job"):
        collect([jobs[1].folder])


@pytest.mark.parametrize("given", ["runs=null", "runs=absent", "runs=. figures=style"])
def test_bad_input_gets_one_line_and_leaves_no_folder(given, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["csilab", *given.split(), "hydra.run.dir=report"])
    with pytest.raises(SystemExit):
        cli.report()
    assert f"error: {given.split()[-1].partition('=')[0]}=" in capsys.readouterr().err
    assert not (tmp_path / "report").exists()


def test_the_command_writes_every_format_and_keeps_text_as_text(job, tmp_path, monkeypatch, capsys):
    text = r"=A1|[red]$\nope{x}_%$<b>"
    for number, path in enumerate((text, "_b.mat")):
        job(number, 11.0, {"channel.path": path})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["csilab", "runs=runs", "hydra.run.dir=report"])
    cli.report()
    assert text in capsys.readouterr().out
    written = {path.name: path for path in (tmp_path / "report").iterdir()}
    assert f"\n'{text}," in written["results.csv"].read_text()
    assert r"| =A1\|\[red\]\$\\nope{x}\_%\$\<b\> |" in written["results.md"].read_text()
    latex = r"=A1\textbar{}{[}red]\$\textbackslash{}nope\{x\}\_\%\$\textless{}b\textgreater{} &"
    assert latex in written["results.tex"].read_text()
    assert {"costs.tex", "users.csv", "scores.pdf", "users.png", "report.md"} <= written.keys()


def test_a_files_name_compiles_and_prints_as_it_is():
    table = formats.Table("", [formats.Column("a", "a")], [["e\u0301---−5dB.mat"]])
    assert "\né-{}-{}-$-$5dB.mat " in formats.as_latex(table)


def test_negative_numbers_and_labels_survive():
    table = formats.Table(
        "", [formats.Column("a", "a"), formats.Column("b", "b", ".1f")], [["-5", Mean(-2)]]
    )
    assert parsed(table)[0] == {"a": "-5", "b": "-2", "b_ci95_seeds": "", "b_ci95_samples": ""}
    assert "$-$5 & $-$2.0" in formats.as_latex(table)
    axes = Figure().subplots()
    axes.plot([0], label=plain("_mine"))
    assert [label.strip() for label in axes.get_legend_handles_labels()[1]] == ["_mine"]


def drawn(axes):
    return {c.get_label(): c.lines[0].get_xydata().tolist() for c in axes.containers}


def test_fig3_draws_the_means_and_never_averages_another_key(job):
    jobs = [
        job(
            f"{db}_{seed}_{count}",
            count + db + seed,
            {"snr.db": db, "seed": seed, "ports.count": count},
        )
        for db in (5, -5)
        for seed in (0, 1)
        for count in (16, 32)
    ]
    figures = fig3.draw(jobs)
    assert [figure.get_suptitle() for figure in figures.values()] == [
        "ports.count=16",
        "ports.count=32",
    ]
    series = drawn(figures["fig3_2"].axes[0])
    assert series["Paired"] == [[-5, 27.5], [5, 37.5]]
    assert series["Type II"] == [[-5, 10], [5, 10]]


def test_fig2_and_fig4_draw_each_settings_curve(job):
    jobs = [job(0, 8.0), job(1, 12.0, {"seed": 1}), job(2, 4.0, {"choices.padding": "zero"})]
    lines = fig2.draw(jobs)["fig2"].axes[0].lines
    assert [line.get_label() for line in lines] == ["circular, focal", "zero, focal"]
    assert lines[0].get_ydata() == pytest.approx([0, 0.25, 0.5])

    method = "paired+type2+residual"
    jobs = [
        job(f"w{w}", rate, {"shortcut.w": w}, method=method) for w, rate in ((0.01, 8.4), (None, 4))
    ]
    curve = "stage,epoch,val_sum_rate\nreconstructor,0,8\nreconstructor,1,8.4"
    (jobs[0].folder / "curves.csv").write_text(curve)
    left, right = fig4.draw(jobs)["fig4"].axes
    assert [line.get_label() for line in left.lines] == ["w = 0.01", "No shortcut (off the scale)"]
    gains = [container.lines[0].get_xdata()[0] for container in right.containers]
    assert gains == pytest.approx([5, -50])


@pytest.mark.parametrize("strong", ["wiener+type2+none", "antennas+rel16+none"])
def test_scores_against_a_number_show_the_strongest_baselines(job, strong):
    jobs = [job(db, 12.0, {"snr.db": db}) for db in (0, 5)]
    for each in jobs:
        each.rows.append(each.rows[0] | {"method": strong, "sum_rate": 16.0})
    assert drawn(overview(settings(jobs))["scores"].axes[1])[strong] == [[0, 16], [5, 16]]


def test_selectors_that_are_judged_differently_get_a_panel_each(job):
    jobs = [job(0, 8.0), job(1, 8.0, {"choices.selector": "covariance"})]
    (jobs[1].folder / "curves.csv").write_text("stage,epoch,val_loss\nselector,0,1\nselector,1,-1")
    figure = overview(settings(jobs))["curves_selector"]
    assert {axes.get_ylabel(): list(axes.lines[0].get_ydata()) for axes in figure.axes} == {
        "Port power, validation": [0, 0.2, 0.4],
        "Loss, validation": [1, -1],
    }
    assert len(figure.legends[0].texts) == 2


def test_the_payload_figure_shows_every_point_and_joins_the_best(job):
    sizes = {100: 12.0, 150: 11.0, 200: 14.0}
    jobs = [job(bits, rate, {"ports.count": bits}, bits) for bits, rate in sizes.items()]
    series = drawn(payload.draw(jobs)["payload"].axes[1])
    assert series["Type II, paired ports"] == [[100, 12], [200, 14]]
    assert [[150, 11]] in series.values()


def ones(*shape, kind=torch.complex64):
    return torch.ones(shape, dtype=kind)


@pytest.mark.parametrize(
    ("function", "arguments", "flops"),
    [
        (torch.matmul, [ones(3, 5, kind=torch.float), ones(5, 7, kind=torch.float)], 2 * 105),
        (torch.matmul, [ones(2, 3, 5), ones(2, 5, 7)], 8 * 210),
        (torch.fft.fft2, [ones(3, 4, 8)], 3 * 5 * 32 * math.log2(32)),
        (torch.mul, [ones(10), ones(10)], 60),
        (torch.mul, [ones(10), ones(10, kind=torch.float)], 20),
        (torch.linalg.cholesky, [torch.eye(6, dtype=torch.complex64).repeat(2, 1, 1)], 2 * 4 * 72),
        (torch.conv2d, [torch.ones(1, 2, 6, 6), torch.ones(5, 2, 3, 3)], 2 * 5 * 16 * 18),
        (torch.sort, [torch.ones(9)], 0),
    ],
)
def test_flops_match_their_closed_forms(function, arguments, flops):
    with FlopCounter() as counter:
        function(*arguments)
    assert (counter.flops, counter.uncounted) == (pytest.approx(flops), set())


def test_linear_algebra_with_no_formula_is_named():
    matrix = torch.eye(3)
    with FlopCounter() as counter:
        torch.linalg.eig(matrix)
    assert counter.uncounted == {"linalg_eig"}


def test_an_autoencoders_costs_are_split_between_the_ue_and_the_base_station():
    system = System()
    codebook = EvCsiNet(system, 32, payload=40)
    found = link_costs(FeedbackLink(system, Strongest(system), codebook))
    for step, network in (("encoder", codebook.encoder), ("decoder", codebook.decoder)):
        assert found[step].parameters == sum(p.numel() for p in network.parameters())
        products = 2 * sum(p.numel() for p in network.parameters() if p.ndim == 2)
        assert products < found[step].flops < 1.03 * products
    assert found["selector"].parameters == 0 < found["selector"].flops


def test_a_report_runs_no_code_that_a_strangers_config_names(job, tmp_path):
    named = {"selector": {"_target_": "os.mkdir", "path": str(tmp_path / "made")}}
    notes = []
    assert not costs(settings([job(0, 1.0, named)]), notes).rows
    assert "os.mkdir" in notes[0]
    assert not (tmp_path / "made").exists()
