"""Fitting and scoring a link from Python, on channels that are in memory."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from csilab.channels.base import Chosen, Split
from csilab.channels.overlap import among, fingerprints
from csilab.data.batches import Batches
from csilab.data.memory import InMemory
from csilab.data.splits import Splits
from csilab.errors import InputError, check_seed
from csilab.evaluation.choice import Chooser, Method
from csilab.evaluation.comparison import scores
from csilab.experiment.config import flattened, option, updated
from csilab.experiment.stages import plan_stages
from csilab.experiment.unread import refuse_unread
from csilab.kernels.precision import full_float32
from csilab.link import FeedbackLink
from csilab.metrics.scoring import Samples
from csilab.phy.air import Air
from csilab.phy.records import Pair, Record
from csilab.training.schedule import Hardware


@contextmanager
def _using(link: FeedbackLink, air: Air | None, seed: int) -> Iterator[Air]:
    """Check the arguments, and leave each of the link's modules in the mode that it had."""
    check_seed("seed", seed)
    if air and air.system != link.system:
        raise InputError("the air and the link have different systems")
    if (
        air
        and air.conditions.search
        and link.codebook.search == "coherent"
        and link.codebook.searches
    ):
        raise InputError(
            "these conditions have a UE that searches, and this link's trusts its clock: give its "
            'codebook search="timed", or load it with conditions="hard"'
        )
    modes = {module: module.training for module in link.modules()}
    # In training mode, batch normalization would learn from the scored channels.
    link.eval()
    try:
        with full_float32():
            yield air or Air(link.system)
    finally:
        for module, training in modes.items():
            module.training = training


def evaluate(
    link: FeedbackLink, pair: Pair, air: Air | None = None, seed: int = 0, allow_seen: bool = False
) -> Samples:
    """Score a link: each metric for each sample, and `sum_rate` for each drop.

    The work is done in batches, on the device that the channels and the link are on. The drops and
    the noise are those of `csilab-evaluate` on a file of these channels with `data.seed=seed`.
    Samples that the link was trained on are refused, unless `allow_seen` is set.

    Example:
        scores = evaluate(link, UrbanMacro(link.system).sample(1000))
        print(scores["sum_rate"].mean())
    """
    with _using(link, air, seed) as air:
        samples = InMemory(pair, air)
        known = None if allow_seen else link.seen
        if known is not None and (seen := among(fingerprints(samples), known)).any():
            raise InputError(
                f"the link was trained on {seen.sum():,} of these samples, which would flatter it: "
                'score others, such as csilab.dataloader("test", "run=DIR"), or set allow_seen=True'
            )
        batches = Batches(samples, air, seed, Split.FILE, samples.device)
        method = Chooser(None, batches, link.codebook.rank).best([Method("link", link)])
        return scores([method], batches.mixed())["link"]


def fit(
    link: FeedbackLink,
    train: Pair,
    validation: Pair,
    air: Air | None = None,
    seed: int = 0,
    training: Mapping[str, Any] | None = None,
) -> dict[str, list[Record]]:
    """Train a link that you built yourself, in place, and return each stage's curves.

    The stages are those of `csilab-train`. `training` changes their settings or adds a stage, with
    the keys of the `training` group. Nothing is written to disk for good.

    Example:
        fit(link, train, validation, training={"selector": {"epochs": 2}})
    """
    from csilab.training.fitting import complete

    changes = dict(flattened(dict(training or {}), "training."))
    config = updated({"training": option("training", "quick")}, changes)
    curves: dict[str, list[Record]] = {}
    with _using(link, air, seed) as air, TemporaryDirectory() as folder:
        parts = {}
        for split, pair in ((Split.TRAIN, train), (Split.VALIDATION, validation)):
            samples = InMemory(pair, air)
            parts[split] = Chosen(samples.read, Batches(samples, air, seed, split).mixed().order)
        data, hardware = Splits(parts, air, seed, samples.device), Hardware()
        stages, unread = plan_stages(config["training"], link, data, hardware)
        refuse_unread({f"{key}={value}": [key] for key, value in changes.items()}, unread)
        prints = [fingerprints(part) for part in parts.values()]
        if shared := among(prints[1], prints[0]).sum():
            raise InputError(f"{shared:,} validation samples are training samples too")
        link.seen = torch.cat(prints if link.seen is None else [link.seen, *prints])
        for stage in stages:
            record = curves.setdefault(stage.name, []).append
            complete(stage, link, data, hardware, seed, Path(folder) / stage.name, record)
    return curves
