"""The combinatorial index by which TS 38.214 names a set of beams, ports or taps."""

import math

import torch
from jaxtyping import Int
from torch import Tensor, nn


class Subsets(nn.Module):
    """Sets of `size` among `total` items: index = Σ_i C(total − 1 − n_i, size − i), n ascending."""

    terms: Tensor

    def __init__(self, total: int, size: int) -> None:
        super().__init__()
        self.size, self.choices = size, math.comb(total, size)
        terms = [[math.comb(total - 1 - n, size - i) for n in range(total)] for i in range(size)]
        table = torch.tensor(terms, dtype=torch.long).reshape(size, total)
        self.register_buffer("terms", table, persistent=False)

    def index(self, members: Int[Tensor, "*batch size"]) -> Int[Tensor, "*batch"]:
        """The index of a set whose members are in ascending order."""
        return self.terms[torch.arange(self.size, device=members.device), members].sum(-1)

    def members(self, index: Int[Tensor, "*batch"]) -> Int[Tensor, "*batch size"]:
        """The members in ascending order, by the algorithm of clause 5.2.2.2.3."""
        members = index.new_empty((*index.shape, self.size))
        for i, terms in enumerate(self.terms):
            # The terms fall with n, so this counts up to the first one that fits.
            members[..., i] = (terms > index[..., None]).sum(-1)
            index = index - terms[members[..., i]]
        return members
