"""Every method of a table once more under `conditions=hard`, so that the ideal figure never stands
alone. The users are the same. The link keeps its weights, and the baselines are fitted anew."""

from typing import Any

from csilab.channels.base import Split
from csilab.data.splits import Splits
from csilab.experiment.baselines import plan_baselines
from csilab.experiment.build import build_link
from csilab.experiment.conditions import described, is_hard
from csilab.experiment.config import Config
from csilab.experiment.contest import Comparison, compare, fit_baseline
from csilab.experiment.data import build_data
from csilab.phy.conditions import BUDGET
from csilab.runs.checkpoint import load_parts, states
from csilab.runs.plan import Plan

COPIED = ("sgcs", "sum_rate", "link_ratio")


def conditions_note(config: Config, data: Splits) -> str:
    """What a table's columns assume."""
    air, note = data.air, f"Under {described(config)}"
    if not is_hard(config):
        return note + ": the paper's flat subbands" * (not air.conditions.resource_blocks) + "."
    note += ", net of pilots." if air.conditions.pilot_overhead else "."
    if data.has_uplink and air.snr.db != BUDGET:
        note += f" Each block of the uplink has an SNR of {air.snr.db:g} dB."
    return note


def with_hard_column(plan: Plan, ideal: Comparison) -> tuple[Comparison, dict[str, Any]]:
    """The comparison with `hard_sum_rate` and its like in each row, and the whole hard table."""
    if (config := plan.hard) is None:
        return ideal, {}
    try:
        data = build_data(config, plan.data.device)
        hard = _compare(plan, config, data)
    except Exception as error:  # A user's part or simulator may fail in any way on blocks.
        note = f"There are no hard columns, since conditions=hard fails: {error}"
        return ideal._replace(notes=[*ideal.notes, note]), {}
    by_method = {row["method"]: row for row in hard.rows}
    names = [name + end for name in COPIED for end in ("", "_ci95")]
    rows = [
        row | {f"hard_{name}": by_method.get(row["method"], {}).get(name) for name in names}
        for row in ideal.rows
    ]
    samples = {method: dict(each) for method, each in ideal.samples.items()}
    for method in samples.keys() & hard.samples.keys():
        samples[method] |= {f"hard_{k}": v for k, v in hard.samples[method].items() if k in COPIED}
    notes = [conditions_note(config, data), *(n for n in hard.notes if n not in ideal.notes)]
    notes = [*ideal.notes, f"Hard columns: {' '.join(notes)}"]
    return Comparison(rows, samples, notes), {"hard": {"rows": hard.rows, "notes": hard.notes}}


def _compare(plan: Plan, config: Config, data: Splits) -> Comparison:
    link = build_link(config)
    load_parts(link, states(plan.link), "the link")
    baselines, left_out = plan_baselines(config, link, data.has_uplink, plan.other_run)
    for baseline in baselines.values():
        fit_baseline(baseline, data, config["seed"])
    return compare(config, link, baselines, left_out, data.batches(Split.TEST), data)
