"""The one check of whether two sets of channels share samples."""

import math

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor

from csilab.channels.base import Samples
from csilab.phy.linalg import phasor, unit_norm

Fingerprints = Float[Tensor, "sample 6"]

CHIRP_RATES = (2**0.5, 3**0.5, 5**0.5)
TOLERANCE = 2e-5
"""Above float32's rounding of a fingerprint, whose entries are near 1."""

CHUNK = 512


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


def among(prints: Fingerprints, known: Fingerprints) -> NDArray[np.bool_]:
    distances, _ = KDTree(known.numpy()).query(prints.numpy(), distance_upper_bound=TOLERANCE)
    return np.isfinite(distances)


def from_version_1(stored: Tensor) -> Fingerprints:
    """The fingerprints of a checkpoint of format version 1."""
    return stored
