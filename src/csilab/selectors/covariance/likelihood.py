"""The Gaussian likelihood and solve under a predicted covariance, with cheap gradients."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from csilab.selectors.covariance.factorization import inverse_cholesky, solver
from csilab.selectors.covariance.model import Stokes


class _Gaussian(torch.autograd.Function):
    """log det R + Σ yᵀR⁻¹y over the rows y, whose gradient is R⁻¹ − Σ R⁻¹yyᵀR⁻¹."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, rows: Tensor) -> Tensor:
        whitener = inverse_cholesky(matrix)
        white = rows @ whitener.mT
        ctx.save_for_backward(whitener, white)
        return white.square().sum((1, 2)) - 2 * whitener.diagonal(dim1=1, dim2=2).log().sum(1)

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor, None]:
        whitener, white = ctx.saved_tensors
        solved = white @ whitener
        gradient = (whitener.mT @ whitener).baddbmm_(solved.mT, solved, alpha=-1)
        return gradient.mul_(scale[:, None, None]), None


class _Solve(torch.autograd.Function):
    """Rows times R⁻¹. The backward pass reuses the factor, and the rows need no gradient."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, rows: Tensor) -> Tensor:
        ctx.solve = solver(matrix)
        solved = ctx.solve(rows)
        ctx.save_for_backward(solved)
        return solved

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.solve(-gradient).mT @ ctx.saved_tensors[0], None


def solve(matrix: Float[Tensor, "sample size size"], coefficients: Tensor) -> Tensor:
    """R⁻¹y for each of the complex rows `[sample, row, size]`."""
    solved = _Solve.apply(matrix, torch.cat([coefficients.real, coefficients.imag], 1))
    return torch.complex(*solved.chunk(2, 1))


def gaussian_loss(
    matrix: Float[Tensor, "sample size size"], coefficients: Tensor
) -> Float[Tensor, " sample"]:
    """In nats for each element, for complex rows `[sample, row, size]` of covariance `matrix`."""
    rows = torch.cat([coefficients.real, coefficients.imag], 1) / coefficients.shape[1] ** 0.5
    return _Gaussian.apply(matrix, rows) / matrix.shape[-1]


def polarization_loss(predicted: Stokes, observed: Stokes) -> Float[Tensor, " sample"]:
    """The same likelihood between the two polarizations, less its constant."""
    determinant = 1 - predicted.square().sum(1)
    return determinant.log() / 2 + (1 - (predicted * observed).sum(1)) / determinant - 1
