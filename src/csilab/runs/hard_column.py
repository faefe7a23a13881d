"""Every method of a table once more under `conditions=hard`, so that the ideal figure never stands
alone. The users are the same. The link keeps its weights, and the baselines are fitted anew."""

from typing import Any

from csilab.channels.base import Simulator, Split
from csilab.experiment.baselines import plan_baselines
from csilab.experiment.build import build_link
from csilab.experiment.conditions import HARD, departures, hardened
from csilab.experiment.contest import Comparison, compare, fit_baseline
from csilab.experiment.data import build_data
from csilab.phy.conditions import BUDGET
from csilab.runs.checkpoint import load_parts, states
from csilab.runs.plan import Plan

COPIED = ("sgcs", "sum_rate", "link_ratio")


def conditions_note(plan: Plan) -> str:
    """What the table's own columns assume."""
    config, air = plan.config, plan.data.air
    changed = f", but for {' '.join(found)}" if (found := departures(config)) else ""
    if config["choices"]["conditions"] != HARD:
        return f"Ideal conditions{changed}: the paper's flat subbands and exact clocks."
    note = f"Hard conditions{changed}. Rates are net of pilots."
    if plan.data.has_uplink and air.conditions.sounding_budget and air.snr.db != BUDGET:
        note += " No link budget applies, so the uplink has the SNR of snr.db."
    return note


def with_hard_column(plan: Plan, ideal: Comparison) -> tuple[Comparison, dict[str, Any]]:
    """The comparison with `hard_sum_rate` and its like in each row, and the whole hard table."""
    config = plan.config
    simulated = isinstance(plan.data.source, Simulator)
    if not (config["hard_column"] and simulated) or config["choices"]["conditions"] == HARD:
        return ideal, {}
    try:
        hard = _compare(plan)
    except Exception as error:  # A user's part or simulator may fail in any way on blocks.
        note = f"There are no hard columns, since conditions=hard fails: {error}"
        return ideal._replace(notes=[*ideal.notes, note]), {}
    by_method = {row["method"]: row for row in hard.rows}
    names = [name + end for name in COPIED for end in ("", "_ci95")]
    rows = [
        row | {f"hard_{name}": by_method.get(row["method"], {}).get(name) for name in names}
        for row in ideal.rows
    ]
    notes = [*ideal.notes, "The hard columns are under conditions=hard, net of pilots."]
    for row in hard.rows:
        if row["method"].startswith(f"{hard.rows[0]['method']} (") and row["sum_rate"] is not None:
            notes[-1] += f" There, {row['method']} has a sum rate of {row['sum_rate']:.2f}."
    samples = {
        method: each
        | {f"hard_{k}": v for k, v in hard.samples.get(method, {}).items() if k in COPIED}
        for method, each in ideal.samples.items()
    }
    return Comparison(rows, samples, notes), {"hard": {"rows": hard.rows, "notes": hard.notes}}


def _compare(plan: Plan) -> Comparison:
    config = hardened(plan.config)
    data, link = build_data(config, plan.data.device), build_link(config)
    load_parts(link, states(plan.link), "the link")
    baselines, left_out = plan_baselines(config, link, data.has_uplink, plan.other_run)
    for baseline in baselines.values():
        fit_baseline(baseline, data, config["seed"])
    return compare(config, link, baselines, left_out, data.batches(Split.TEST), data)
