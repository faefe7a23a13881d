"""The eigenvectors of many small Hermitian matrices."""

import torch
from jaxtyping import Complex
from torch import Tensor

Matrices = Complex[Tensor, "*batch size size"]


def eigenvectors_reference(matrices: Matrices) -> Matrices:
    vectors = torch.linalg.eigh(matrices).eigenvectors.flip(-1)
    return vectors * torch.exp(-1j * vectors[..., :1, :].angle())


def eigenvectors(matrices: Matrices) -> Matrices:
    """As columns, from the largest eigenvalue down, each with a first entry that is real.

    It is faster for a pair of blocks or of UE antennas, where one rotation solves each matrix.
    """
    if matrices.shape[-1] != 2:
        return eigenvectors_reference(matrices)
    cross, balance = matrices[..., 1, 0], (matrices[..., 0, 0] - matrices[..., 1, 1]).real
    half, turn = torch.atan2(2 * cross.abs(), balance) / 2, torch.where(cross == 0, 1, cross.sgn())
    cos, sin = half.cos(), half.sin()
    return torch.stack([cos, sin, sin * turn, -cos * turn], -1).unflatten(-1, (2, 2))
