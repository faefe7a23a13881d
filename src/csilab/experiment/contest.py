"""Fits the baselines, gives each its best setting, and scores them beside the link."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from csilab.codebooks.type2 import payload_bits
from csilab.data.batches import Batches
from csilab.data.splits import Splits
from csilab.evaluation.choice import Chooser, Method
from csilab.evaluation.comparison import Row, rows, scores, search_notes
from csilab.experiment.baselines import Baseline
from csilab.experiment.build import method_name
from csilab.experiment.config import Config
from csilab.link import FeedbackLink
from csilab.metrics.scoring import Samples
from csilab.reconstructors.base import Reconstructor
from csilab.training.fitting import fit_part


class Comparison(NamedTuple):
    """The table's rows, each method's samples, and the notes on what the table lacks."""

    rows: list[Row]
    samples: dict[str, Samples]
    notes: list[str]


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
) -> Comparison:
    """Score the link, and each baseline at its best, on `test`."""
    chooser = Chooser(validation, test, link.codebook.rank)
    chosen, perfect = chooser.best, chooser.for_perfect()
    name = None if config["name"] is None else str(config["name"])
    own, left_out = chosen([Method(method_name(config), link, name=name)]), dict(left_out)
    offered = {key: [c.method for c in each.candidates] for key, each in baselines.items()}
    found = {
        k: chosen(offered[k]) for k, each in baselines.items() if not each.entry.within_payload
    }
    samples = scores([own, *found.values()], test, perfect)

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
    standard = {}
    for key, each in zip(matched, scores(list(matched.values()), test).values(), strict=True):
        # The best setting may turn out to be one that the table has already.
        standard[key] = matched[key].method.removesuffix(f" ({key})")
        twin = samples.get(standard[key])
        if twin is None or matched[key].name or not np.array_equal(twin["sgcs"], each["sgcs"]):
            found[key], samples[matched[key].method] = matched[key], each
            standard[key] = matched[key].method
    methods = [own]
    for key in (key for key in baselines if key in found):
        methods.append(method := found[key])
        plain = type(method.link.reconstructor) is Reconstructor
        if baselines[key].entry.mean_error and link.gives_error and plain and chooser.has_sum_rate:
            mean = chooser.with_mean_error(method)
            methods += [] if mean.method in samples else [mean]
    samples |= scores([each for each in methods if each.method not in samples], test)
    notes = _notes(left_out, link, samples[own.method])
    if test.air.conditions.ue_searches:
        notes += search_notes(methods, samples, list(standard.values()))
    return Comparison(rows(methods, samples, test, perfect), samples, notes)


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
