"""The samples that go into a channel file, for `csilab-simulate` and the Python API alike."""

import hashlib
import inspect
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from csilab.channels.base import Chosen, Simulator, Source, Stored, in_chunks
from csilab.channels.urban import UrbanMacro
from csilab.errors import InputError, check_choice, check_integer, check_seed
from csilab.phy.records import Pair
from csilab.phy.system import NOT_IN_CHANNELS, System


def file_blocks(
    config: Mapping[str, Any], source: Source, device: torch.device | str = "cpu"
) -> tuple[int, Iterator[Pair]]:
    """The count of samples that a config asks for, and those samples, a block at a time.

    `config` holds `num_samples`, `seed`, `same_draws` and the `channel` that built `source`.
    A stored source gives its first samples, or all of them if it has too few.
    """
    count, seed, same_draws = config["num_samples"], config["seed"], config["same_draws"]
    check_integer("num_samples", count)
    check_seed("seed", seed)
    check_choice("same_draws", same_draws, (True, False))
    if isinstance(source, Simulator):
        stream = seed if same_draws else _stream(seed, _changed(config["channel"], source))
        return count, source.generate(count, stream, device=device, side_by_side=True)
    assert isinstance(source, Stored)
    if seed or same_draws:
        key = f"seed={seed}" if seed else "same_draws=true"
        raise InputError(f"{key} has no effect, since stored channels are copied and not drawn")
    samples = source.whole()
    first = Chosen(samples.read, np.arange(min(count, len(samples))))
    return len(first), in_chunks(first)


def _stream(seed: int, changed: dict[str, Any]) -> int:
    """A seed of its own for these settings, which leaves the user's in its lowest 32 bits."""
    # 300 and 300.0 are one setting.
    plain = json.loads(json.dumps(changed, default=str), parse_int=float)
    digest = hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).digest()
    return seed + (int.from_bytes(digest[:12]) << 32 if changed else 0)


def _changed(channel: Mapping[str, Any], source: Simulator) -> dict[str, Any]:
    """The settings that touch the channels and differ from their defaults.

    Defaults are left out so that a key which is added later changes no file.
    """
    kind, paper = type(source), asdict(System())
    changed: dict[str, Any] = {
        f"system.{key}": value
        for key, value in asdict(source.system).items()
        if value != paper[key] and key not in (*NOT_IN_CHANNELS, *source.ignores)
    }
    defaults = {
        key: (parameter.default, getattr(kind, f"default_{key}", parameter.default))
        for base in reversed(kind.__mro__[:-1])
        for key, parameter in inspect.signature(base).parameters.items()
    }
    changed |= {key: value for key, value in channel.items() if value not in defaults.get(key, ())}
    changed.pop("_target_", None)
    return changed if kind is UrbanMacro else changed | {"class": kind.__qualname__}
