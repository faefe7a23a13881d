"""Factorizations of many small, real, positive definite matrices R at once."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from csilab.kernels.rows import own_rows

Matrices = Float[Tensor, "sample size size"]
Rows = Float[Tensor, "sample row size"]

POWER_STEPS = 2
LAPACK_SIZE = 16
"""Up to this size, a matrix is factorized whole."""


def _inverse_cholesky(matrix: Matrices, out: Matrices | None = None) -> Matrices:
    """L⁻¹ for R = LLᵀ, by halves."""
    size = matrix.shape[-1]
    out = torch.zeros_like(matrix) if out is None else out
    if size <= LAPACK_SIZE:
        identity = torch.eye(size, dtype=matrix.dtype, device=matrix.device)
        factor = torch.linalg.cholesky_ex(matrix).L
        return out.copy_(torch.linalg.solve_triangular(factor, identity, upper=False))
    top, bottom = slice(size // 2), slice(size // 2, None)
    first = _inverse_cholesky(matrix[:, top, top], out[:, top, top])
    below = matrix[:, bottom, top] @ first.mT
    rest = torch.baddbmm(matrix[:, bottom, bottom], below, below.mT, alpha=-1)
    second = _inverse_cholesky(rest, out[:, bottom, bottom])
    out[:, bottom, top] = (second @ (below @ first)).neg_()
    return out


class _SolveAndLogdet(torch.autograd.Function):
    """By R, the gradient of log det R is R⁻¹, and that of gᵀR⁻¹y is −R⁻¹g·(R⁻¹y)ᵀ."""

    @staticmethod
    def forward(ctx: Any, matrix: Matrices, rows: Rows) -> tuple[Rows, Tensor]:
        whitener = _inverse_cholesky(matrix)
        solved = rows @ whitener.mT @ whitener
        ctx.save_for_backward(whitener, solved)
        ctx.set_materialize_grads(False)
        return solved, -2 * whitener.diagonal(dim1=1, dim2=2).log().sum(1)

    @staticmethod
    def backward(ctx: Any, of_solved: Rows | None, of_logdet: Tensor | None) -> tuple[Tensor, Rows]:
        whitener, solved = ctx.saved_tensors
        of_rows = 0 * solved if of_solved is None else of_solved @ whitener.mT @ whitener
        of_matrix = -of_rows.mT @ solved
        if of_logdet is not None:
            of_matrix.baddbmm_(whitener.mT, whitener * of_logdet[:, None, None])
        return of_matrix, of_rows


def solve_and_logdet_reference(matrix: Matrices, rows: Rows) -> tuple[Rows, Tensor]:
    factor = torch.linalg.cholesky(matrix)
    return torch.cholesky_solve(rows.mT, factor).mT, 2 * factor.diagonal(0, 1, 2).log().sum(1)


def solve_and_logdet(matrix: Matrices, rows: Rows) -> tuple[Rows, Float[Tensor, " sample"]]:
    """R⁻¹y for each row y, and log det R.

    It is faster because it factorizes by batched products, where LAPACK loops over the matrices,
    and because its gradients reuse the factor.
    """
    return _SolveAndLogdet.apply(matrix, rows)


def leading_reference(matrix: Matrices, count: int) -> tuple[Tensor, Rows]:
    values, vectors = torch.linalg.eigh(matrix)
    return _repeatable(values[:, -count:], vectors.mT[:, -count:])


def leading(matrix: Matrices, count: int) -> tuple[Float[Tensor, "sample row"], Rows]:
    """The `count` largest eigenvalues, the largest last, and their eigenvectors as rows.

    It is faster because it decomposes only a matrix of that size, in the subspace that a few power
    steps reach from R's strongest rows. The weakest of the pairs are therefore approximate.
    """
    rows = own_rows(matrix, matrix.diagonal(dim1=1, dim2=2).topk(count).indices)
    for step in range(1, POWER_STEPS + 1):
        # In float64, since the Gram matrix squares a condition number of up to 1e5.
        precise = rows.double()
        whitener = _inverse_cholesky(precise @ precise.mT)
        # Only the last basis must be exactly orthonormal.
        basis = (whitener @ precise).float() if step == POWER_STEPS else whitener.float() @ rows
        rows = basis @ matrix
    values, rotation = torch.linalg.eigh(rows @ basis.mT)
    return _repeatable(values, rotation.mT @ basis)


def _repeatable(values: Tensor, vectors: Rows) -> tuple[Tensor, Rows]:
    """Signs follow a vector with no structure: the largest entry often ties with its mirror."""
    fixed = torch.arange(1, vectors.shape[2] + 1, device=vectors.device).sqrt().mul(100).cos()
    return values.clamp(min=0), vectors * torch.where(vectors @ fixed < 0, -1.0, 1.0)[..., None]
