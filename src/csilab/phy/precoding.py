"""Multi-user precoding."""

import torch
from jaxtyping import Complex
from torch import Tensor

from csilab.phy.linalg import inverse_root, unit_norm
from csilab.phy.records import Estimate

RANK_THRESHOLD = 1e-9
"""Eigenvalues of the Gram matrix below this are rounding errors of float32 estimates."""


def by_drop(layers: Estimate, users: int) -> Complex[Tensor, "drop subband user antenna"]:
    """The first layer of each whole drop of `users` consecutive samples, in float64."""
    drops = layers[: len(layers) // users * users, 0].unflatten(0, (-1, users)).movedim(-1, 1)
    return drops.to(torch.complex128, memory_format=torch.contiguous_format)


def zero_forcing(
    estimates: Complex[Tensor, "*batch user antenna"],
    regularization: float = 0.0,
    channels: Complex[Tensor, "*batch row antenna"] | None = None,
) -> Complex[Tensor, "*batch row user"]:
    """W = Ĥᴴ(ĤĤᴴ + αI)⁻¹ with unit-norm columns, in float64. With `channels` H, it gives HW.

    The rows of Ĥ are scaled to unit norm first, since no report carries a scale. With α = 0 this
    is the pseudo-inverse, so users with the same estimate share a beam.
    """
    rows = estimates.to(torch.complex128)
    columns = rows.conj_physical().mT
    gram = rows @ columns
    # All the scaling is done on the small Gram matrix.
    scales = inverse_root(gram.diagonal(dim1=-2, dim2=-1).real)
    gram = gram * (scales[..., :, None] * scales[..., None, :])
    identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    loading = max(regularization, RANK_THRESHOLD)
    inverse = torch.linalg.inv_ex(gram + loading * identity).inverse
    if regularization > RANK_THRESHOLD:
        precoders = unit_norm(columns @ (scales[..., None] * inverse), -2)
        return precoders if channels is None else channels @ precoders
    # The filter λ/(λ + ε)² is 1/λ above the threshold ε, and falls to zero below it. Products with
    # the Gram matrix are written as 1 − ε/(λ + ε), which keeps rounding out of the null space.
    projector = torch.sub(identity, inverse, alpha=loading)
    weights = inverse @ projector
    norms = (weights.conj() * torch.sub(projector, weights, alpha=loading)).sum(-2, keepdim=True)
    weights = weights * (scales[..., None] * inverse_root(norms.real))
    return (columns if channels is None else channels @ columns) @ weights
