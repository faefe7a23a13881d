"""The report, on jobs whose numbers are written here."""

import copy
import csv
import io
import json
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
from csilab.experiment.build import build_link
from csilab.link import FeedbackLink
from csilab.phy.system import System
from csilab.reporting import formats, tables
from csilab.reporting.collect import collect
from csilab.reporting.costs import costs, link_costs
from csilab.reporting.figures import FIGURES
from csilab.reporting.figures.overview import overview
from csilab.reporting.figures.style import plain
from csilab.reporting.report import DRAWERS, write_report
from csilab.reporting.rows import Mean
from csilab.reporting.settings import settings
from csilab.reporting.terminal import show_result
from csilab.runs import checkpoint
from csilab.runs.jobs import Job
from csilab.selectors.classical import Paired, Strongest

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
    def write(folder, rate, changes=(), bits=230, method="paired+type2+none", more=(), **fields):
        config, folder = copy.deepcopy(base), tmp_path / "runs" / str(folder)
        for key, value in dict(changes).items():
            group, _, last = key.rpartition(".")
            (config[group] if group else config)[last] = value
        rates = {
            method: rate,
            BASELINE: 10.0,
            "paired+type2+none": rate if method.endswith("none") else 8,
        } | dict(more)
        rows = [
            {"method": each, "snr_db": config["snr"]["db"], "ports": 32, "bits": bits, "note": None}
            | dict.fromkeys(("sgcs", "normalized_gain", "port_power"), value / 20)
            | {"sum_rate": value, "sum_rate_ci95": 0.5, "link_ratio": rate / value}
            | {"rate": value / 2, **fields}
            for each, value in rates.items()
        ]
        for row in rows[1:]:
            row["name"] = None
        folder.mkdir(parents=True)
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        (folder / "metrics.json").write_text(
            json.dumps({"rows": rows, "notes": [], "samples": 101})
        )
        users = {f"{each}/user_rate": np.linspace(0, value, 101) for each, value in rates.items()}
        users |= {f"{each}/sgcs": np.linspace(0, 1, 101) for each in rates}
        np.savez(folder / "samples.npz", **users)
        points = [f"selector,{epoch},{rate * epoch / 40}," for epoch in range(3)]
        points += [f"reconstructor,{epoch},,{rate * epoch / 2}" for epoch in range(3)]
        header = "stage,epoch,val_port_power,val_sum_rate"
        (folder / "curves.csv").write_text("\n".join([header, *points, ""]))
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
        "snr.db=2) has a damaged metrics.json",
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


def drawn(figure, panel=-1):
    """Each series' points, under the label that the first panel gives it."""
    labels = [container.get_label() for container in figure.axes[0].containers]
    points = [c.lines[0].get_xydata().tolist() for c in figure.axes[panel].containers]
    return dict(zip(labels, points, strict=True))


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
    figures = DRAWERS["fig3"](jobs)
    assert [figure.get_suptitle() for figure in figures.values()] == [
        "ports.count=16",
        "ports.count=32",
    ]
    series = drawn(figures["fig3_2"])
    assert series["Type II, paired ports"] == [[-5, 27.5], [5, 37.5]]
    assert series["Type II of Ma et al."] == [[-5, 10], [5, 10]]


def test_fig2_and_fig4_draw_each_settings_curve(job):
    jobs = [job(0, 8.0), job(1, 12.0, {"seed": 1}), job(2, 4.0, {"choices.padding": "zero"})]
    lines = DRAWERS["fig2"](jobs)["fig2"].axes[0].lines
    assert [line.get_label() for line in lines] == ["padding=circular", "padding=zero"]
    assert lines[0].get_ydata() == pytest.approx([0, 0.25, 0.5])

    method = "paired+type2+residual"
    jobs = [
        job(f"w{w}", rate, {"shortcut.w": w}, method=method) for w, rate in ((0.01, 8.4), (None, 4))
    ]
    curve = "stage,epoch,val_sum_rate\nreconstructor,0,8\nreconstructor,1,8.4"
    (jobs[0].folder / "curves.csv").write_text(curve)
    left, right = DRAWERS["fig4"](jobs)["fig4"].axes
    assert [line.get_label() for line in left.lines] == ["w = 0.01", "No shortcut (off the scale)"]
    gains = [container.lines[0].get_xdata()[0] for container in right.containers]
    assert gains == pytest.approx([5, -50])


@pytest.mark.parametrize("strong", ["wiener+type2+none", "antennas+rel16+none"])
def test_scores_against_a_number_show_the_strongest_baselines(job, strong):
    jobs = [job(db, 12.0, {"snr.db": db}) for db in (0, 5)]
    for each in jobs:
        each.rows.append(each.rows[0] | {"method": strong, "sum_rate": 16.0})
    assert drawn(overview(settings(jobs))["scores"])[strong] == [[0, 16], [5, 16]]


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
    series = drawn(DRAWERS["payload"](jobs)["payload"])
    assert series["Type II, paired ports"] == [[100, 12], [200, 14]]
    assert [[150, 11]] in series.values()


REL16 = "antennas+rel16+none"


def test_the_payload_figure_keeps_ranks_apart_and_draws_the_matched_rel16(job):
    jobs = [
        job(
            f"{rank}_{count}",
            count / 4 + rank,
            {"codebook.rank": rank, "ports.count": count},
            rank * count,
            more={REL16: count / 8 + rank},
            rank=rank,
        )
        for rank in (1, 2)
        for count in (16, 32)
    ]
    series = drawn(DRAWERS["payload"](jobs)["payload"])
    assert series["Type II, paired ports, rank=1"] == [[16, 5], [32, 9]]
    assert series["Type II, paired ports, rank=2"] == [[32, 6], [64, 10]]
    assert series["Rel-16, rank=1"] == [[16, 3], [32, 5]]
    assert series["Rel-16, rank=2"] == [[32, 4], [64, 6]]


def test_a_figure_draws_a_users_baseline_and_names_those_that_it_leaves_out(job):
    more = {"static+type2+none": 7.0, "static+rel17+none (mine)": 6.0, "perfect": 19.0}
    figure = DRAWERS["fig5"]([job(n, 12.0, {"ports.count": n}, more=more) for n in (8, 16)])["fig5"]
    assert drawn(figure)["static+rel17+none (mine)"] == [[8, 6], [16, 6]]
    assert len(drawn(figure)) == 3
    assert figure.legends[0].get_title().get_text().endswith("not drawn: perfect, static")


def test_fig5_places_a_link_on_plain_antennas_at_the_ports_of_its_baselines(job):
    jobs = [job(n, 12.0, {"ports.count": n}, method=REL16, more={BASELINE: n}) for n in (8, 16)]
    assert drawn(DRAWERS["fig5"](jobs)["fig5"])["Type II of Ma et al."] == [[8, 8], [16, 16]]


def test_a_baseline_that_differs_between_settings_is_drawn_for_each(job):
    jobs = [
        job(
            f"{channel}_{padding}",
            12.0,
            {"choices.channel": channel, "choices.padding": padding},
            more={BASELINE: rate},
        )
        for channel, rate in (("uma", 7.0), ("umi", 9.0))
        for padding in ("circular", "zero")
    ]
    first, last = overview(settings(jobs))["scores"].axes
    names = [label.get_text() for label in first.get_yticklabels()]
    rates = [container.lines[0].get_xdata()[0] for container in last.containers]
    assert rates == [12, 12, 12, 12, 7, 9]
    assert names[4:] == [f"{BASELINE}, channel=uma", f"{BASELINE}, channel=umi"]


def test_a_stage_of_any_name_gets_its_curve(job):
    only = job(0, 8.0)
    (only.folder / "curves.csv").write_text("stage,epoch,val_loss\nmy/fit,0,2\nmy/fit,1,1\n")
    assert list(overview(settings([only]))["curves_my_fit"].axes[0].lines[0].get_ydata()) == [2, 1]


def test_every_figure_that_may_be_asked_for_can_be_drawn():
    assert tuple(DRAWERS) == FIGURES


def test_a_display_name_stays_text_in_every_table_and_legend(job, tmp_path, capsys):
    name = r"_my [red]$\nope$ & 5%"
    only = job(0, 12.0, name=name)
    write_report([only.folder], tmp_path / "report")
    show_result(only.metrics, only.folder)
    assert capsys.readouterr().out.count(name) == 2
    for table in ("results", "comparisons", "users", "costs"):
        assert f"{name}," in (tmp_path / f"report/{table}.csv").read_text()
        assert r"\_my \[red\]\$" in (tmp_path / f"report/{table}.md").read_text()
        assert r"\_my {[}red]\$" in (tmp_path / f"report/{table}.tex").read_text()
    assert parsed(tables.results(settings([only])))[0]["method"] == "paired+type2+none"
    figures = overview(settings([only])) | DRAWERS["payload"]([only]) | DRAWERS["fig3"]([only])
    assert figures.pop("scores").axes[0].get_yticklabels()[0].get_text() == plain(name)
    assert {figure.legends[0].texts[0].get_text() for figure in figures.values()} == {plain(name)}


@pytest.mark.parametrize(("fields", "shown"), [({}, False), ({"rank": 2}, True)])
def test_a_sum_rate_of_the_first_layer_alone_is_never_shown(job, tmp_path, capsys, fields, shown):
    only = job(0, 13.57, sgcs_layer1=0.7, sgcs_layer2=0.6, **fields)
    write_report([only.folder], tmp_path / "report")
    show_result(only.metrics, only.folder)
    printed, page = capsys.readouterr().out, (tmp_path / "report/report.md").read_text()
    for text in (printed, page):
        assert [word in text for word in ("13.57", "1.357")] == [shown, shown]
        assert ("served only the first layer" in text) != shown
        assert "Rank" in text
    assert ("rate under zero-forcing" in page) == shown


def test_an_interval_that_rounds_to_zero_is_not_printed():
    cells = [[Mean(125.2, None, 0.3)], [Mean(125.2, 0.2, 0.8)], [Mean(125.2, 0.6, 2)]]
    table = formats.Table("", [formats.Column("bits", "Bits", ".0f")], cells)
    assert table.texts()[1:] == [["125"], ["125 ± 1†"], ["125 ± 1"]]
    assert table._replace(rows=cells[:1]).notes() == []


def write_plan(folder, values):
    plan = {"command": "train", "grid": True, "fixed": {}, "swept": {"snr.db": values}}
    (folder / "sweep.json").write_text(json.dumps(plan))


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize(
    "name", ["1/samples.npz", "1/metrics.json", "1/config.yaml", "1/link.ckpt", "sweep.json"]
)
def test_a_cut_file_is_named_and_the_other_jobs_are_reported(job, tmp_path, name, share):
    jobs = [job(number, 11.0, {"snr.db": number}) for number in range(2)]
    torch.save({"weights": torch.ones(99)}, jobs[1].folder / "link.ckpt")
    write_plan(tmp_path / "runs", ["0", "1"])
    path = tmp_path / "runs" / name
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size * 0.2)])
    found = collect([tmp_path])
    assert len(found.jobs) == (2 if name == "sweep.json" else 1)
    (line,) = found.missing + found.notes
    assert "damaged" in line and path.name in line


def test_damage_within_a_checkpoint_or_a_curve_is_named(job, tmp_path):
    _, weights, curves = (job(number, 11.0, {"snr.db": number}).folder for number in range(3))
    torch.save({"weights": torch.ones(9999)}, weights / "link.ckpt")
    with (weights / "link.ckpt").open("r+b") as file:
        file.seek(9000)
        file.write(bytes(4000))
    (curves / "curves.csv").write_text("stage,epoch,val_loss\nmine,0,1e")
    write_report([tmp_path], tmp_path / "report")
    page = (tmp_path / "report/report.md").read_text()
    assert "1 of 3 jobs" in page and "damaged link.ckpt" in page and "damaged curves.csv" in page


def test_a_job_whose_last_attempt_failed_does_not_count_its_older_result(job, tmp_path):
    jobs = [job(number, 11.0, {"snr.db": number}) for number in range(2)]
    write_plan(tmp_path / "runs", ["0", "1"])
    (tmp_path / "runs/.endings").mkdir()
    (tmp_path / "runs/.endings/1.json").write_text(
        json.dumps({"folder": "1", "error": "no memory"})
    )
    found = collect([jobs[1].folder, tmp_path / "runs"])
    assert [each.folder for each in found.jobs] == [jobs[0].folder]
    assert found.missing[0].endswith("(snr.db=1) failed: no memory")


def test_costs_follow_every_key_of_the_config(job):
    jobs = [job(0, 1.0, {"system.subbands": 4}), job(1, 1.0, {"system.subbands": 8})]
    rows = parsed(costs(settings(jobs), []))
    small, large = (int(row["flops"]) for row in rows if row["part"] == "selector")
    assert 0 < small < large


def test_an_evaluation_takes_no_costs_from_a_run_that_has_changed(job, tmp_path, option):
    static = {"selector": option("selector", "static"), "choices.selector": "static"}
    trained = job("trained", 1.0, static)
    link = build_link(trained.config)
    checkpoint.save(
        trained.folder,
        checkpoint.Checkpoint(trained.config, checkpoint.states(link), {}, torch.empty(0, 6)),
    )
    digest = checkpoint.read(trained.folder).digest()
    for name, run, weights, fault in [
        ("same", trained.folder, digest, None),
        ("other", trained.folder, "0" * 20, "other weights"),
        ("gone", tmp_path / "gone", digest, "not a trained run"),
    ]:
        notes, scored = [], job(name, 1.0, static | {"run": str(run), "run_weights": weights})
        assert bool(costs(settings([scored]), notes).rows) == (fault is None)
        assert fault in notes[0] if fault else not notes


def test_the_built_in_codebooks_make_no_call_that_goes_uncounted(make_link, option, every_codebook):
    selector = "paired" if every_codebook in ("type2", "rel17", "ideal") else "antennas"
    small = {"bits": 3} if "bits" in option("codebook", every_codebook) else {}
    found = link_costs(make_link(System(), selector, every_codebook, codebook_keys=small))
    assert [cost.uncounted for cost in found.values()] == [""] * 4


def test_the_built_in_selectors_make_no_call_that_goes_uncounted(make_link, every_selector):
    ending = "lmmse" if every_selector in ("covariance", "periodogram") else "residual"
    found = link_costs(make_link(System(2, 2, users=2), every_selector, "rel17", ending, 8))
    assert [cost.uncounted for cost in found.values()] == [""] * 4


def test_a_part_that_fails_or_is_not_fully_counted_gets_a_note(job, monkeypatch):
    found, notes, forward = settings([job(0, 1.0)]), [], Paired.forward

    def with_eigenvalues(*arguments):
        torch.linalg.eig(torch.eye(2))
        return forward(*arguments)

    monkeypatch.setattr(Paired, "forward", with_eigenvalues)
    assert parsed(costs(found, notes))[0]["uncounted"] == "linalg_eig"
    monkeypatch.setattr(Paired, "forward", lambda *_: 1 / 0)
    assert not costs(found, notes).rows
    assert "leave out: linalg_eig" in notes[0] and "left out: division by zero" in notes[1]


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
