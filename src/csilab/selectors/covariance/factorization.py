"""Factorizations of many small real matrices at once."""

from collections.abc import Callable
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor

from csilab.phy.linalg import own_rows

POWER_STEPS = 2
SMALL = 16
BLOCKS = 4


def inverse_cholesky(matrix: Tensor, out: Tensor | None = None) -> Tensor:
    """L⁻¹ for matrix = LLᵀ, by halves: batched products beat LAPACK's loop over small matrices."""
    size = matrix.shape[-1]
    out = torch.zeros_like(matrix) if out is None else out
    if size <= SMALL:
        identity = torch.eye(size, dtype=matrix.dtype, device=matrix.device)
        factor = torch.linalg.cholesky_ex(matrix).L
        return out.copy_(torch.linalg.solve_triangular(factor, identity, upper=False))
    top, bottom = slice(size // 2), slice(size // 2, None)
    first = inverse_cholesky(matrix[:, top, top], out[:, top, top])
    below = matrix[:, bottom, top] @ first.mT
    rest = torch.baddbmm(matrix[:, bottom, bottom], below, below.mT, alpha=-1)
    second = inverse_cholesky(rest, out[:, bottom, bottom])
    out[:, bottom, top] = (second @ (below @ first)).neg_()
    return out


def solver(matrix: Tensor) -> Callable[[Tensor], Tensor]:
    """rows ↦ rows·matrix⁻¹, by block substitution. Only the diagonal blocks of L are inverted."""
    size = max(-(-matrix.shape[-1] // BLOCKS), SMALL)
    columns: list[tuple[Tensor, Tensor]] = []
    for start in range(0, matrix.shape[-1], size):
        panel = matrix[:, start:, start : start + size].clone(memory_format=torch.contiguous_format)
        width = panel.shape[2]
        for _, earlier in columns:
            rows = earlier[:, -panel.shape[1] :]
            panel.baddbmm_(rows, rows[:, :width].mT, alpha=-1)
        corner = inverse_cholesky(panel[:, :width])
        columns.append((corner, panel[:, width:] @ corner.mT))
    return partial(_substitute, columns)


def _substitute(columns: list[tuple[Tensor, Tensor]], rows: Tensor) -> Tensor:
    """Forward and back through L, whose columns are each a corner's inverse and what is below."""
    (corner, below), *rest = columns
    size = corner.shape[-1]
    white = rows[..., :size] @ corner.mT
    if not rest:
        return white @ corner
    tail = _substitute(rest, rows[..., size:] - white @ below.mT)
    return torch.cat([(white - tail @ below) @ corner, tail], -1)


def leading(matrix: Tensor, count: int) -> tuple[Tensor, Float[Tensor, "sample mode size"]]:
    """The leading eigenpairs, by subspace iteration from the strongest beams and Rayleigh–Ritz.

    The largest comes last. Each vector's sign is fixed, so that results repeat.
    """
    size = matrix.shape[-1]
    strongest = matrix.diagonal(dim1=1, dim2=2).topk(count).indices
    rows = own_rows(matrix, strongest)
    for step in range(1, POWER_STEPS + 1):
        # In float64, since the Gram matrix squares a condition number of up to 1e5.
        precise = rows.double()
        whitener = inverse_cholesky(precise @ precise.mT)
        # Only the last basis must be exactly orthonormal.
        basis = (whitener @ precise).float() if step == POWER_STEPS else whitener.float() @ rows
        rows = basis @ matrix
    values, rotation = torch.linalg.eigh(rows @ basis.mT)
    vectors = rotation.mT @ basis
    # Against a fixed vector with no structure: the largest entry often ties with its mirror image.
    reference = torch.arange(1, size + 1, device=matrix.device).sqrt().mul(100).cos()
    signs = torch.where(vectors @ reference < 0, -1.0, 1.0)
    return values.clamp(min=0), vectors * signs[..., None]
