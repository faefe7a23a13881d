"""Choosing among codebooks on validation data, without falling for noise."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from jaxtyping import Complex, Float
from scipy.special import stdtrit
from torch import Tensor

from csilab.codebooks.beams.dataset import nonzero, normalized_layers
from csilab.kernels.nearest import Vectors, Words, largest_gain
from csilab.phy.records import Measurement

# The test's level. A wrong choice costs most where samples are few, so it is halved at FEW_SAMPLES.
LEVEL = 0.15
FEW_SAMPLES = 50
MAX_HELD_OUT_CHANNELS = 2**15

HeldOut = Complex[Tensor, "sample subband row antenna"]
Gains = Float[Tensor, "codebook sample"]


class Choice(NamedTuple):
    """The position of the codebook taken, and each codebook's mean gain."""

    taken: int
    means: list[float]


def hold_out(validation: Iterable[Measurement]) -> HeldOut | None:
    """The first non-zero samples, up to `MAX_HELD_OUT_CHANNELS` subband channels, if any."""
    parts, room = [], MAX_HELD_OUT_CHANNELS
    for channel, _ in validation:
        subbands = channel.shape[3]
        usable = channel[nonzero(channel)][: math.ceil(room / subbands)]
        if len(usable):
            parts.append(normalized_layers(usable).unflatten(0, (-1, subbands)))
        room -= len(usable) * subbands
        if room <= 0:
            break
    return torch.cat(parts) if parts else None


def held_out_gains(codebooks: Sequence[Words], held_out: HeldOut) -> Gains:
    """Each sample's normalized gain, averaged over subbands."""
    scores = [largest_gain(held_out.flatten(0, 1), words)[0] for words in codebooks]
    return torch.stack(scores).unflatten(1, held_out.shape[:2]).mean(2).cpu()


def design_effect(train: Vectors, train_samples: int, held_out: HeldOut, beams: Words) -> float:
    """How many samples are worth one independent sample: 1, or more if they come in groups.

    Neighbors on a track or a grid go to the same part and take the same beam, so the two parts'
    beam counts differ by more than chance. This is Pearson's χ² of those counts over its degrees
    of freedom. `train` may hold several subbands of each of its `train_samples`.
    """
    sizes = train_samples, len(held_out)
    first, second = (
        largest_gain(part, beams)[1].bincount(minlength=len(beams)) / len(part)
        for part in (train, held_out[:, held_out.shape[1] // 2])
    )
    pooled = (sizes[0] * first + sizes[1] * second) / sum(sizes)
    terms = ((first - second).square() / pooled)[pooled > 0]
    chi_squared = float(terms.sum()) * math.prod(sizes) / sum(sizes)
    return max(chi_squared / max(len(terms) - 1, 1), 1.0)


def choose(gains: Gains, effect: float = 1.0) -> Choice:
    """The best of the codebooks that clearly beat the first one, or else the first.

    "Clearly" is a one-sided paired t-test in which `effect` samples count as one. A codebook
    fitted on little data wins slightly on most channels and misses a few entirely, which a small
    validation part may not show. So the test counts one such miss.
    """
    means, samples = gains.mean(1), gains.shape[1]
    differences = torch.cat([gains - gains[0], -means[0].expand(len(gains), 1)], 1)
    level = LEVEL * samples / (samples + FEW_SAMPLES)
    quantile = float(stdtrit(max(samples / effect, 1), 1 - level))
    clear = differences.mean(1) > quantile * differences.std(1) * math.sqrt(effect / (samples + 1))
    clear[0] = True
    return Choice(int(torch.where(clear, means, -1).argmax()), means.tolist())


def explain(choice: Choice, samples: int) -> str:
    """The grounds for a choice against DFT, as the end of a sentence."""
    taken, means = choice
    where = f"on {samples:,} validation samples"
    if taken:
        return f"with a gain of {means[taken]:.3f} against dft's {means[0]:.3f} {where}"
    return (
        f"as no variant clearly beat its gain of {means[0]:.3f} {where} "
        f"(the best had {max(means[1:]):.3f})"
    )
