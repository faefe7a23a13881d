"""Signs that stored numbers are not channels yet: an added constant, or subcarriers with no signal.

Each function takes some hundreds of finite samples, or as many as the file has.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

MANY = 16
"""The samples that it takes for fading to average out."""

SIGNIFICANT = 4.5
"""In standard deviations. Chance goes so far in a few of a million files."""

NEGLIGIBLE_OFFSET = 0.05
"""As a share of the values' spread. It leaves an error of −26 dB."""

EMPTY_POWER, EMPTY_POWER_IF_UNSURE, EMPTY_EDGE = 0.35, 0.01, 2.5
"""An empty subcarrier has at most that share of a full one's power, and a step parts the kinds."""

ROUNDING_POWER = 1e-6
"""So far below the strongest subcarrier, one is empty even if few are full."""


def is_shifted(parts: NDArray[Any]) -> bool:
    """Whether one constant was added to all of `parts`, `[sample, place, real_imag]`.

    A direct ray gives a channel a mean too. But its phase differs between samples, or between
    antennas, and only an offset is the same in every sample, at every place and in both parts.
    """
    count, center, spread = len(parts), np.median(parts), np.median(parts.std((1, 2)))
    if abs(center) <= NEGLIGIBLE_OFFSET * spread:
        return False
    scatter = np.median(np.abs(np.median(parts, 0) - center), 0).max()
    chance = 1.3 * spread / math.sqrt(count) if count >= MANY else 0
    even = scatter < max(abs(center) / (3 if count > 3 else 8), chance)
    agreement = np.sign(center * np.median(parts, 1)).mean(0).min()
    if agreement == 1 and parts.size >= 128:
        return bool(even or (count >= MANY and (center * parts).min() >= 0))
    return bool(even and agreement * math.sqrt(2 * count) > SIGNIFICANT)


def likely_offset(parts: NDArray[Any]) -> float:
    """The roundest number that could be the median of `parts`: a power of two, or few digits."""
    # The values of one sample move together, so the samples' own scatter widens the margin.
    scatter = (parts < np.median(parts)).mean((1, 2)).std()
    margin = min(max(2 / math.sqrt(parts.size), 3 * scatter / math.sqrt(len(parts))), 0.5)
    low, center, high = np.quantile(parts, [0.5 - margin, 0.5, 0.5 + margin]).tolist()
    slack = max(1e-7 * abs(center), 0.01 * np.median(parts.std((1, 2))))
    guesses = [0.0, math.copysign(2.0 ** round(math.log2(abs(center) or 1)), center)]
    guesses += [float(f"{center:.{digits}g}") for digits in range(1, 10)]
    return next(guess for guess in guesses if low - slack <= guess <= high + slack)


def is_shifted_unevenly(parts: NDArray[Any]) -> bool:
    """Whether the offset differs between the real and imaginary parts, or between samples."""
    count, centers = len(parts), np.median(parts, 1)
    typical = np.median(centers, 0)
    if is_shifted((parts - typical.mean()) * [1, -1]):
        return True
    # A sample that is stretched to fill a range touches both of its ends, and seldom twice.
    touches = np.array([(parts == end).sum((1, 2)) for end in (parts.min(), parts.max())])
    stretched = count >= MANY and touches.all() and touches.mean() < 1.5
    # A sample's own offset moves its real and its imaginary parts alike.
    alike = np.sign(centers - typical).prod(1).sum()
    return bool(stretched or alike > max(SIGNIFICANT * math.sqrt(count), count / 3))


def is_wrapped(parts: NDArray[Any]) -> bool:
    """Whether unsigned numbers crowd at both ends of their range, as signed ones do once cast."""
    quarters = np.histogram(parts, 4)[0] / parts.size
    return bool(quarters[1:3].sum() < 0.1 < min(quarters[0], quarters[3]))


def empty_subcarriers(channels: NDArray[Any]) -> NDArray[np.bool_]:
    """Which subcarriers of `[sample, antenna, subcarrier]` are zero or only noise in every sample.

    A fade is not taken for one: it has no sharp edge, and it moves unless the channel stands still.
    """
    powers = np.square(np.abs(channels)).sum(1)
    totals = powers.sum(1)
    # Noise may drown the weak samples on every subcarrier.
    level = (powers / totals[:, None])[totals >= np.median(totals)].mean(0)
    directions = channels / np.sqrt(np.where(powers > 0, powers, 1))[:, None]
    likeness = np.square(np.abs((directions[1:] * directions[:-1].conj()).sum(1)))
    moves = len(channels) >= MANY and likeness.mean(0) < 0.5 + 0.5 / channels.shape[1]
    weak = level < np.where(moves, EMPTY_POWER, EMPTY_POWER_IF_UNSURE) * np.quantile(level, 0.9)
    weak |= level < ROUNDING_POWER * level.max()
    order = level.argsort()
    edges = weak[order[:-1]] & (level[order[1:]] > EMPTY_EDGE * level[order[:-1]])
    return level <= level[order[:-1]][edges].max(initial=0)
