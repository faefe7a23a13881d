"""Keeps a run's score off the stored samples that it was trained on, wherever they turn up.

A checkpoint holds a fingerprint of each of them. Simulated splits need none: they never overlap.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from csilab.channels.base import Samples, Split, Stored
from csilab.channels.overlap import Fingerprints, among, fingerprints
from csilab.data.batches import Batches
from csilab.data.splits import ChannelData
from csilab.errors import InputError
from csilab.experiment.build import build
from csilab.experiment.config import Config
from csilab.phy.records import Pair
from csilab.runs import checkpoint

INPUT_KEYS = ("path", "downlink", "uplink", "base_station")
"""The endings of the channel keys that say what is read. The rest say how."""


@dataclass(frozen=True)
class _Chosen:
    samples: Samples
    rows: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.rows)

    def read(self, rows: NDArray[np.int64]) -> Pair:
        return self.samples.read(self.rows[rows])


def seen_in_training(config: Config, data: ChannelData) -> Fingerprints:
    """What a run must never be scored on: its source but for the test part, and `init`'s own."""
    source, seen = data.source, torch.empty(0, 6)
    if config["init"] is not None:
        seen = checkpoint.read(config["init"], key="init").seen
    if not isinstance(source, Stored):
        return seen
    test = fingerprints(source.part(Split.TEST, data.sizes.seed))
    if (shared := int(among(test, seen).sum())) > 0:
        raise InputError(
            f"init={config['init']} was trained on {shared:,} of this run's test samples: "
            "keep its data.seed and its split, or name new channels in channel.test_path"
        )
    # The rest of the source counts too, since it holds the training samples' neighbors.
    whole = fingerprints(source.whole())
    parts = [fingerprints(data.samples(split)) for split in (Split.TRAIN, Split.VALIDATION)]
    rest = torch.from_numpy(~among(whole, torch.cat([test, *parts])))
    return torch.cat([seen, *parts, whole[rest]])


def unseen(
    config: Config, data: ChannelData, stored: checkpoint.Checkpoint
) -> tuple[Batches, list[str]]:
    """Every sample of a stored source that the run has not seen, and what to tell the user."""
    source = data.source
    assert isinstance(source, Stored)
    if not len(stored.seen):
        return data.whole(), []
    places, count = source.positions()
    seen = among(fingerprints(source.whole()), stored.seen)
    # Other keys (an antenna order, a bearing) give the same samples other values.
    if (earlier := _as_in_training(config, stored.config)) and earlier.positions()[1] == count:
        matches = among(fingerprints(earlier.whole()), stored.seen)
        seen |= np.isin(places, earlier.positions()[0][matches])
    if seen.all():
        raise InputError(
            f"run={config['run']} was trained on all of channel.path="
            f"{config['channel'].get('path')}, which leaves nothing to score"
        )
    rest = _Chosen(source.whole(), np.flatnonzero(~seen))
    note = f"{seen.sum():,} of {len(seen):,} samples served the run's training, and are not scored."
    batches = Batches(rest, data.air, data.sizes.seed, Split.FILE, data.device)
    return batches, [note] if seen.any() else []


def _as_in_training(config: Config, trained: Config) -> Stored | None:
    """The configured input under the run's own keys, if those differ and can read it."""
    new, old = (each["channel"] | {"system": each["system"]} for each in (config, trained))
    old |= {key: value for key, value in new.items() if key.endswith(INPUT_KEYS)}
    if old != new and old["_target_"] == new["_target_"]:
        with suppress(InputError):
            return build("channel", old)
    return None
