"""What can be said of a file that does not load yet, and the keys that would load it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from csilab.channels.files.arrays import Array, blocks
from csilab.channels.files.overrides import Misread, Overrides
from csilab.channels.files.source import ChannelFile
from csilab.errors import InputError
from csilab.phy.system import System

MOST_STEPS = 8


def census(array: Array) -> tuple[float, float, int, int]:
    """The values' mean and peak power in dB, and how many of them are zero and not finite."""
    finite, zeros, log_energy, log_peak = 0, 0, -math.inf, -math.inf
    for block in blocks(array, int(np.argmax(array.shape))):
        sizes = np.abs(block[np.isfinite(block)].astype(np.result_type(block, np.float32)))
        finite, zeros = finite + len(sizes), zeros + int((sizes == 0).sum())
        # In logarithms, since the square of a float64 value need not be one.
        if peak := sizes.max(initial=0):
            log_peak = max(log_peak, 2 * math.log(peak))
            relative = np.square(sizes / peak).sum(dtype=np.float64)
            log_energy = np.logaddexp(log_energy, 2 * math.log(peak) + math.log(relative))
    to_db = 10 / math.log(10)
    mean_db = to_db * (log_energy - math.log(max(finite, 1)))
    return mean_db, to_db * log_peak, zeros, math.prod(array.shape) - finite


class Trail(NamedTuple):
    """Overrides, the refusals that called for them, and the source or last refusal they led to."""

    overrides: Overrides
    problems: tuple[str, ...]
    outcome: ChannelFile | InputError


def loadable(system: System, keys: dict[str, Any], on_blocks: bool = False) -> Iterator[Trail]:
    """Follow each refusal's remedies, likeliest first. `keys` are `ChannelFile`'s."""
    waiting: list[tuple[Overrides, tuple[str, ...]]] = [({}, ())]
    while waiting:
        overrides, problems = waiting.pop()
        groups: dict[str, dict[str, Any]] = {"system": {}, "channel": {}}
        for key, value in overrides.items():
            group, _, name = key.partition(".")
            groups.setdefault(group, {})[name] = value
        outcome: ChannelFile | InputError
        try:
            own = replace(system, **groups["system"])
            grid = own.regridded(1) if on_blocks or "conditions" in groups else own
            outcome = ChannelFile(grid, **keys | groups["channel"], link_system=own)
        except InputError as error:
            # Its traceback would keep the loaded file alive.
            outcome = error.with_traceback(None)
        if isinstance(outcome, Misread) and outcome.remedies and len(problems) < MOST_STEPS:
            problems = (*problems, outcome.problem)
            waiting += [(overrides | remedy, problems) for remedy in reversed(outcome.remedies)]
        else:
            yield Trail(overrides, problems, outcome)
