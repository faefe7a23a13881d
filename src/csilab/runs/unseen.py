"""Keeps a run's score off the stored samples that it was trained on, wherever they turn up.

A checkpoint holds a fingerprint of each of them. Simulated splits need none: they never overlap.
"""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor

from csilab.channels.base import Samples, Split, Stored
from csilab.errors import InputError
from csilab.phy.linalg import phasor, unit_norm
from csilab.phy.records import Pair
from csilab.runs import checkpoint
from csilab.runs.build import build
from csilab.runs.config import Config
from csilab.training.data import ChannelData, InOrder

Fingerprints = Float[Tensor, "sample 6"]

CHIRP_RATES = (2**0.5, 3**0.5, 5**0.5)
TOLERANCE = 2e-5
"""Above float32's rounding of a fingerprint, whose entries are near 1."""

CHUNK = 512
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


def fingerprints(samples: Samples) -> Fingerprints:
    """Each downlink's first UE antenna, at unit norm, projected on three chirps."""
    found = torch.empty(len(samples), len(CHIRP_RATES), dtype=torch.complex64)
    rates = torch.tensor(CHIRP_RATES, dtype=torch.float64)
    for start in range(0, len(samples), CHUNK):
        rows = np.arange(start, min(start + CHUNK, len(samples)))
        vectors = samples.read(rows).downlink[:, 0].flatten(1).to(torch.complex128)
        chirps = phasor(2 * math.pi * rates * torch.arange(vectors.shape[1])[:, None] ** 2)
        found[start : start + CHUNK] = unit_norm(vectors, 1) @ chirps
    return torch.view_as_real(found).flatten(1)


def _among(prints: Fingerprints, known: Fingerprints) -> NDArray[np.bool_]:
    distances, _ = KDTree(known.numpy()).query(prints.numpy(), distance_upper_bound=TOLERANCE)
    return np.isfinite(distances)


def seen_in_training(config: Config, data: ChannelData) -> Fingerprints:
    """What a run must never be scored on: its source but for the test part, and `init`'s own."""
    source, seen = data.source, torch.empty(0, 2 * len(CHIRP_RATES))
    if config["init"] is not None:
        seen = checkpoint.read(config["init"], key="init").seen
    if not isinstance(source, Stored):
        return seen
    test = fingerprints(source.part(Split.TEST, data.sizes.seed))
    if (shared := int(_among(test, seen).sum())) > 0:
        raise InputError(
            f"init={config['init']} was trained on {shared:,} of this run's test samples: "
            "keep its data.seed and its split, or name new channels in channel.test_path"
        )
    # The rest of the source counts too, since it holds the training samples' neighbors.
    whole = fingerprints(source.whole())
    parts = [fingerprints(data.samples(split)) for split in (Split.TRAIN, Split.VALIDATION)]
    rest = torch.from_numpy(~_among(whole, torch.cat([test, *parts])))
    return torch.cat([seen, *parts, whole[rest]])


def unseen(
    config: Config, data: ChannelData, stored: checkpoint.Checkpoint
) -> tuple[InOrder, list[str]]:
    """Every sample of a stored source that the run has not seen, and what to tell the user."""
    source = data.source
    assert isinstance(source, Stored)
    if not len(stored.seen):
        return data.whole(), []
    places, count = source.positions()
    seen = _among(fingerprints(source.whole()), stored.seen)
    # Other keys (an antenna order, a bearing) give the same samples other values.
    if (earlier := _as_in_training(config, stored.config)) and earlier.positions()[1] == count:
        matches = _among(fingerprints(earlier.whole()), stored.seen)
        seen |= np.isin(places, earlier.positions()[0][matches])
    if seen.all():
        raise InputError(
            f"run={config['run']} was trained on all of channel.path="
            f"{config['channel'].get('path')}, which leaves nothing to score"
        )
    rest = _Chosen(source.whole(), np.flatnonzero(~seen))
    note = f"{seen.sum():,} of {len(seen):,} samples served the run's training, and are not scored."
    batches = InOrder(rest, data.air, data.sizes.seed, Split.FILE, data.device)
    return batches, [note] if seen.any() else []


def _as_in_training(config: Config, trained: Config) -> Stored | None:
    """The configured input under the run's own keys, if those differ and can read it."""
    new, old = (each["channel"] | {"system": each["system"]} for each in (config, trained))
    old |= {key: value for key, value in new.items() if key.endswith(INPUT_KEYS)}
    if old != new and old["_target_"] == new["_target_"]:
        with suppress(InputError):
            return build("channel", old)
    return None
