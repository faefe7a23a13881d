"""Links' metrics on any number of samples, a few batches at a time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from csilab.channels.base import Split
from csilab.errors import InputError
from csilab.link import FeedbackLink
from csilab.metrics.scoring import Scorer
from csilab.phy.air import Air, Batch
from csilab.phy.linalg import lookup
from csilab.phy.ports import Antennas
from csilab.phy.records import Pair
from csilab.phy.selection import Selection
from csilab.runs.jobs import Samples
from csilab.training.data import InOrder

PERFECT = "perfect"


class InMemory:
    """Tensors or NumPy arrays to be read by rows."""

    def __init__(self, pair: Pair) -> None:
        self.links = [torch.as_tensor(link) for link in pair if link is not None]

    def __len__(self) -> int:
        return len(self.links[0])

    def read(self, rows: NDArray[np.int64]) -> Pair:
        indices = torch.from_numpy(rows).to(self.links[0].device)
        links = [lookup(link, indices).to(torch.complex64) for link in self.links]
        for name, link in zip(Pair._fields, links, strict=False):
            if not torch.view_as_real(link).sum().isfinite():
                raise InputError(f"the {name} holds values that are not finite")
        return Pair(*links)


def evaluate(link: FeedbackLink, pair: Pair, air: Air | None = None, seed: int = 0) -> Samples:
    """Each metric for each sample, and `sum_rate` for each drop, on the channels' own device.

    The noise is that of `csilab-evaluate` on a file of these channels, with `seed` as `data.seed`.
    """
    samples = InMemory(pair)
    for name, channel in zip(Pair._fields, samples.links, strict=False):
        if not len(samples) or channel.shape != (len(samples), *link.system.sample_shape):
            raise InputError(
                f"the {name} is {list(channel.shape)}, and the link needs one or more samples of "
                f"[ue_antenna, antenna, subband] = {list(link.system.sample_shape)} in each"
            )
    device = samples.links[0].device
    batches = InOrder(samples, air or Air(link.system), seed, Split.FILE, device)
    return score({"link": link}, batches)["link"]


def _scores(
    links: Mapping[str, FeedbackLink], batch: Batch, perfect: bool
) -> Iterator[tuple[str, dict[str, Tensor]]]:
    scorer = Scorer(batch, next(iter(links.values())).codebook.rank)
    selections: dict[tuple[Any, ...], Selection] = {}
    for name, link in links.items():
        key = (link.selector, link.codebook)
        outcome = link(batch, selections.get(key))
        selections[key] = outcome.selection
        yield name, scorer(outcome)
    if perfect:
        antennas = Antennas(batch.air.system.antennas, batch.downlink.device)
        yield PERFECT, scorer.of_estimate(scorer.layers, antennas)


def score(
    links: Mapping[str, FeedbackLink], batches: InOrder, perfect: bool = False
) -> dict[str, Samples]:
    """Each link on the same drops and the same noise and, with `perfect`, perfect CSI."""
    if batches.device.type == "cpu" and any(link.selector.has_prior for link in links.values()):
        # A covariance is far larger than its channel, and a whole batch would overflow the cache.
        batches = batches.divided(4)
    # Filled in place: small arrays kept from each batch would pin the freed memory around them.
    stores: dict[str, Samples] = defaultdict(dict)
    filled: dict[tuple[str, str], int] = defaultdict(int)
    for scored in batches.map(lambda batch: list(_scores(links, batch, perfect)), "Scoring"):
        for name, scores in scored:
            for metric, values in scores.items():
                if metric not in stores[name]:
                    stores[name][metric] = np.empty(len(batches.samples), np.float32)
                start = filled[name, metric]
                stores[name][metric][start : start + len(values)] = values.cpu().numpy()
                filled[name, metric] += len(values)
    return {
        name: {metric: values[: filled[name, metric]] for metric, values in store.items()}
        for name, store in stores.items()
    }
