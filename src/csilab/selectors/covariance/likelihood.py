"""The Gaussian likelihood and solve under a predicted covariance."""

import torch
from jaxtyping import Float
from torch import Tensor

from csilab.kernels.factorization import solve_and_logdet
from csilab.selectors.covariance.model import Stokes


def solve(matrix: Float[Tensor, "sample size size"], coefficients: Tensor) -> Tensor:
    """R⁻¹y for each of the complex rows `[sample, row, size]`."""
    solved, _ = solve_and_logdet(matrix, torch.cat([coefficients.real, coefficients.imag], 1))
    return torch.complex(*solved.chunk(2, 1))


def gaussian_loss(
    matrix: Float[Tensor, "sample size size"], coefficients: Tensor
) -> Float[Tensor, " sample"]:
    """log det R + the mean of yᴴR⁻¹y over the complex rows y, in nats for each element."""
    rows = torch.cat([coefficients.real, coefficients.imag], 1)
    solved, logdet = solve_and_logdet(matrix, rows)
    return (logdet + (rows * solved).sum((1, 2)) / coefficients.shape[1]) / matrix.shape[-1]


def polarization_loss(predicted: Stokes, observed: Stokes) -> Float[Tensor, " sample"]:
    """The same likelihood between the two polarizations, less its constant."""
    determinant = 1 - predicted.square().sum(1)
    return determinant.log() / 2 + (1 - (predicted * observed).sum(1)) / determinant - 1
