"""The Gaussian negative log-likelihood of a downlink under a predicted covariance."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from csilab.selectors.covariance.model import Stokes, inverse_cholesky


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
