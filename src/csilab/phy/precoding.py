"""Multi-user precoding."""

import torch
from jaxtyping import Complex
from torch import Tensor

from csilab.phy.linalg import unit_norm

RANK_THRESHOLD = 1e-9
"""Eigenvalues of the Gram matrix below this are rounding errors of float32 estimates."""

LEAST_ERROR = 1e-6
"""Eigenvalues of an error covariance below this are rounding errors too."""


def zero_forcing(
    estimates: Complex[Tensor, "*batch user antenna"],
    regularization: float = 0.0,
    channels: Complex[Tensor, "*batch row antenna"] | None = None,
    errors: Complex[Tensor, "*#batch user antenna antenna"] | None = None,
) -> Complex[Tensor, "*batch row user"]:
    """W = Ĥᴴ(ĤĤᴴ + αI)⁻¹ with unit-norm columns, in float64. With `channels` H, it gives HW.

    Ĥ is `estimates`, with each row scaled to unit norm since no report carries a scale, and α is
    `regularization`. With α = 0, W is the pseudo-inverse, so users with the same estimate share a
    beam, and there may be more users than antennas. With `errors`, see `_allowing_for`.
    """
    h = unit_norm(estimates.to(torch.complex128), -1)
    if errors is None:
        rows = _inverse(h @ h.mH, regularization).mH @ h
    else:
        rows = _allowing_for(errors.to(h.dtype), h, regularization)
    w = unit_norm(rows, -1).mH
    return w if channels is None else channels @ w


def _allowing_for(errors: Tensor, h: Tensor, alpha: float) -> Tensor:
    """Wᴴ for W = (Σ_k u_k·(ĥ_kᴴĥ_k + E_k) + αI)⁻¹Ĥᴴ, where E_k is row k's error covariance.

    Each term is the power that a precoder is expected to leak to user k. The weight u_k is
    1/trace(E_k), at a mean of 1: a leak costs the most rate where the estimate leaves little.
    """
    weights = 1 / errors.diagonal(dim1=-2, dim2=-1).real.sum(-1).clamp(min=LEAST_ERROR)
    weights = (weights / weights.mean(-1, keepdim=True))[..., None]
    # By Woodbury's identity, the large matrix is inverted once for the band.
    spread = _inverse((weights[..., None] * errors).sum(-3), max(alpha, LEAST_ERROR))
    weighted = weights.sqrt() * h
    whitened = weighted @ spread
    return _inverse(whitened @ weighted.mH, 1.0) @ whitened


def _inverse(gram: Tensor, alpha: float) -> Tensor:
    """(G + αI)⁻¹, or G's pseudo-inverse where α is too small to make G invertible."""
    identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    inverse = torch.linalg.inv_ex(gram + max(alpha, RANK_THRESHOLD) * identity).inverse
    if alpha > RANK_THRESHOLD:
        return inverse
    # Each eigenvalue λ becomes λ/(λ + ε)²: that is 1/λ above the threshold ε, and 0 far below it.
    return inverse @ (identity - RANK_THRESHOLD * inverse)
