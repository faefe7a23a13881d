"""Sums and copies along the rows of a complex tensor.

They are faster because they take each row as one stretch of memory, with vector instructions.
The references step through it number by number.
"""

import torch
from jaxtyping import Int
from torch import Tensor


def energy_reference(x: Tensor, dim: int) -> Tensor:
    return (x.real**2 + x.imag**2).sum(dim, keepdim=True)


def energy(x: Tensor, dim: int) -> Tensor:
    """Σ|x|² along `dim`, which is kept with length 1."""
    parts, dim = torch.view_as_real(x.resolve_conj()), dim % x.ndim
    if dim == x.ndim - 1:
        return torch.linalg.vector_norm(parts.flatten(-2), dim=-1, keepdim=True).square()
    return torch.add(*parts.square().sum(dim, keepdim=True).unbind(-1))


def lookup_reference(table: Tensor, indices: Int[Tensor, "..."]) -> Tensor:
    return table[indices]


def lookup(table: Tensor, indices: Int[Tensor, "..."]) -> Tensor:
    """The rows of `table` that `indices` name."""
    return table.index_select(0, indices.flatten()).unflatten(0, indices.shape)


def own_rows(tables: Tensor, indices: Int[Tensor, "#sample index"]) -> Tensor:
    """Each sample's rows of its own table: `[sample, row, ...]` to `[sample, index, ...]`."""
    starts = tables.shape[1] * torch.arange(len(tables), device=tables.device)
    return lookup(tables.flatten(0, 1), indices + starts[:, None])
