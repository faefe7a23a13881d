"""Multi-user precoding."""

import torch
from jaxtyping import Complex
from torch import Tensor

from csilab.phy.linalg import unit_norm
from csilab.phy.records import Estimate

RANK_THRESHOLD = 1e-9
"""Eigenvalues of the Gram matrix below this are rounding errors of float32 estimates."""


def by_drop(layers: Estimate, users: int) -> Complex[Tensor, "drop subband user antenna"]:
    """The first layer of each whole drop of `users` consecutive samples, in float64."""
    drops = layers[: len(layers) // users * users, 0].unflatten(0, (-1, users)).movedim(-1, 1)
    return drops.to(torch.complex128, memory_format=torch.contiguous_format)


def zero_forcing(
    estimates: Complex[Tensor, "*batch user antenna"], regularization: float = 0.0
) -> Complex[Tensor, "*batch antenna user"]:
    """W = Ĥᴴ(ĤĤᴴ + αI)⁻¹ with unit-norm columns, in float64.

    The rows of Ĥ are scaled to unit norm first, since no report carries a scale. With α = 0 this
    is the pseudo-inverse, so users with the same estimate share a beam.
    """
    rows = unit_norm(estimates.to(torch.complex128), -1)
    gram = rows @ rows.mH
    identity = torch.eye(gram.shape[-1], device=gram.device)
    loaded = gram + max(regularization, RANK_THRESHOLD) * identity
    factors, pivots, _ = torch.linalg.lu_factor_ex(loaded)
    weights = torch.linalg.lu_solve(factors, pivots, rows)
    if regularization <= RANK_THRESHOLD:
        # The filter λ/(λ + ε)² is 1/λ above the threshold ε, and falls to zero below it.
        weights = torch.linalg.lu_solve(factors, pivots, gram @ weights)
    return unit_norm(weights, -1).mH
