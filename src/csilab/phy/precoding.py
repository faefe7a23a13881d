"""Multi-user precoding."""

import torch
from jaxtyping import Complex
from torch import Tensor

from csilab.phy.linalg import unit_norm

RANK_THRESHOLD = 1e-9
"""Eigenvalues of the Gram matrix below this are rounding errors of float32 estimates."""


def zero_forcing(
    estimates: Complex[Tensor, "*batch user antenna"],
    regularization: float = 0.0,
    channels: Complex[Tensor, "*batch row antenna"] | None = None,
) -> Complex[Tensor, "*batch row user"]:
    """W = Ĥᴴ(ĤĤᴴ + αI)⁻¹ with unit-norm columns, in float64. With `channels` H, it gives HW.

    Ĥ is `estimates`, with each row scaled to unit norm since no report carries a scale, and α is
    `regularization`. With α = 0, W is the pseudo-inverse, so users with the same estimate share a
    beam, and there may be more users than antennas.
    """
    h = unit_norm(estimates.to(torch.complex128), -1)
    w = unit_norm(_inverse(h @ h.mH, regularization).mH @ h, -1).mH
    return w if channels is None else channels @ w


def _inverse(gram: Tensor, alpha: float) -> Tensor:
    """(G + αI)⁻¹, or G's pseudo-inverse where α is too small to make G invertible."""
    identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    inverse = torch.linalg.inv_ex(gram + max(alpha, RANK_THRESHOLD) * identity).inverse
    if alpha > RANK_THRESHOLD:
        return inverse
    # Each eigenvalue λ becomes λ/(λ + ε)²: that is 1/λ above the threshold ε, and 0 far below it.
    return inverse @ (identity - RANK_THRESHOLD * inverse)
