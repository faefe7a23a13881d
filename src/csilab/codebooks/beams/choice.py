"""Choosing among codebooks on validation data, without falling for noise."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float
from scipy.special import stdtrit
from torch import Tensor

from csilab.codebooks.beams.dataset import nonzero, normalized_layers
from csilab.codebooks.beams.distances import CHORDAL, Words
from csilab.phy.records import Measurement

CONFIDENCE = 0.95

Gains = Float[Tensor, "codebook sample"]


class Choice(NamedTuple):
    """The position of the codebook taken, and each codebook's mean gain."""

    taken: int
    means: list[float]


def held_out_gains(
    codebooks: Sequence[Words], validation: Iterable[Measurement], limit: int
) -> Gains:
    """Each non-zero sample's normalized gain, averaged over subbands.

    Reading stops with the chunk that brings the count to `limit`.
    """
    gains = [torch.empty(len(codebooks), 0)]
    for channel, _ in validation:
        usable = channel[nonzero(channel)]
        vectors = normalized_layers(usable)
        scores = torch.stack([CHORDAL.nearest(vectors, words)[1] for words in codebooks])
        gains.append(scores.unflatten(1, (len(usable), channel.shape[3])).mean(2).cpu())
        limit -= len(usable)
        if limit <= 0:
            break
    return torch.cat(gains, 1)


def choose(gains: Gains) -> Choice:
    """The best of the codebooks that clearly beat the first one, or else the first.

    "Clearly" is a one-sided paired t-test over samples, since a sample's subbands are not
    independent. A codebook fitted on little data wins slightly on most channels and misses a few
    entirely, which a small validation part may not show. So the test counts one such miss.
    """
    means, samples = gains.mean(1), gains.shape[1]
    if samples == 0:
        return Choice(0, means.tolist())
    differences = torch.cat([gains - gains[0], -means[0].expand(len(gains), 1)], 1)
    margin = float(stdtrit(samples, CONFIDENCE)) * differences.std(1) / math.sqrt(samples + 1)
    clear = differences.mean(1) > margin
    clear[0] = True
    return Choice(int(torch.where(clear, means, -1).argmax()), means.tolist())
