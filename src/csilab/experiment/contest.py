"""Fits the baselines, gives each its best setting, and scores them beside the link."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import torch

from csilab.channels.base import Split
from csilab.channels.urban import UrbanMacro
from csilab.codebooks.type2 import payload_bits
from csilab.data.batches import Batches
from csilab.data.splits import Splits
from csilab.evaluation.comparison import Method, Row, best, rows, scores
from csilab.experiment.baselines import Baseline
from csilab.experiment.build import method_name
from csilab.experiment.config import Config
from csilab.link import FeedbackLink
from csilab.metrics.scoring import Samples
from csilab.phy.air import Air, Batch
from csilab.phy.system import System
from csilab.training.fitting import fit_part

CHOICE_SAMPLES = 250


def fit_baseline(baseline: Baseline, data: Splits, seed: int) -> tuple[FeedbackLink, list[str]]:
    """Fit its parts on the training split, and return its link and their roles."""
    link = baseline.candidates[0].method.link.to(data.device)
    with torch.random.fork_rng(devices=[]):
        for role in baseline.learners():
            fit_part(link, role, data, seed, baseline.entry.fit_samples)
    return link, baseline.learners()


def compare(
    config: Config,
    link: FeedbackLink,
    baselines: Mapping[str, Baseline],
    left_out: Mapping[str, str],
    test: Batches,
    validation: Splits | None,
) -> tuple[list[Row], dict[str, Samples], list[str]]:
    """The table's rows, each method's samples, and the notes on what the table lacks."""

    def chosen(candidates: list[Method]) -> Method:
        for candidate in candidates:
            candidate.link.to(test.device)
        if len(candidates) == 1:
            return candidates[0]
        return best(candidates, _choice_samples(validation, test))

    name = None if config["name"] is None else str(config["name"])
    own, left_out = Method(method_name(config), link, name=name), dict(left_out)
    offered = {key: [c.method for c in each.candidates] for key, each in baselines.items()}
    found = {
        k: chosen(offered[k]) for k, each in baselines.items() if not each.entry.within_payload
    }
    samples = scores([own, *found.values()], test, perfect=True)

    # The rest are matched to what the link has now sent. Exact coefficients count as Type II's.
    sent, matched = samples[own.method].get("bits"), {}
    payload = payload_bits(link.num_ports) if sent is None else int(sent.max())
    for key in (key for key in baselines if key not in found):
        sizes = [method.link.codebook.max_bits for method in offered[key]]
        if within := [m for m, n in zip(offered[key], sizes, strict=True) if n and n <= payload]:
            matched[key] = chosen(within)
        elif least := min(filter(None, sizes), default=0):
            left_out[key] = f"its smallest report has {least} bits, and the link sent {payload}"
        else:
            left_out[key] = "its codebook states no max_bits to match"
    samples |= scores(list(matched.values()), test, perfect=False)
    found |= matched
    table = rows([own, *(found[key] for key in baselines if key in found)], samples, test)
    return table, samples, _notes(left_out, link, samples[own.method])


def _choice_samples(validation: Splits | None, test: Batches) -> list[Batch]:
    """Validation samples or, where every sample is scored, simulated urban macro channels."""
    if validation:
        return list(validation.batches(Split.VALIDATION, CHOICE_SAMPLES))
    usual = {key: getattr(System, key) for key in ("site_distance_m", "downlink_hz", "uplink_hz")}
    system = replace(test.air.system, **usual)
    pair = UrbanMacro(system).sample(CHOICE_SAMPLES, 0, Split.VALIDATION, test.device)
    return [Air(system).sound(pair)]


def _notes(left_out: Mapping[str, str], link: FeedbackLink, samples: Samples) -> list[str]:
    by_reason = defaultdict(list)
    for key, why in left_out.items():
        by_reason[why].append(key)
    notes = [f"Baselines left out: {', '.join(keys)} ({why})." for why, keys in by_reason.items()]
    if "rate" in samples and "sum_rate" not in samples:
        notes.append(
            f"There is no sum rate: it needs a drop of {link.system.users} samples, and an antenna "
            f"for each of its {link.system.users * link.codebook.rank} layers."
        )
    return notes
