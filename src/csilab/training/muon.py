"""Muon (Jordan et al., 2024): momentum steps whose singular values are evened out."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from csilab.kernels.precision import has_fast_bfloat16

MOMENTUM = 0.95
QUINTIC = (3.4445, -4.7750, 2.0315)
"""Five steps of this odd polynomial take singular values from (0, 1] to about 1."""


def orthogonalized(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    x = matrix / matrix.norm().clamp(min=torch.finfo(matrix.dtype).tiny)
    x = x.bfloat16() if has_fast_bfloat16(x.device) else x
    linear, cubic, quintic = QUINTIC
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x.to(matrix.dtype)


class Muon(torch.optim.Optimizer):
    """For a network's hidden matrices, with steps of the size that Adam's have at the same rate.

    `torch.optim.Muon` always computes in bfloat16, which is very slow on a CPU without it, and it
    reads its rate on the host, which a CUDA graph cannot do.
    """

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float = 0.0) -> None:
        super().__init__(matrices, {"lr": 1e-3, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for matrix in (each for each in group["params"] if each.grad is not None):
                if not self.state[matrix]:
                    self.state[matrix]["momentum"] = torch.zeros_like(matrix)
                momentum = self.state[matrix]["momentum"].lerp_(matrix.grad, 1 - MOMENTUM)
                update = orthogonalized(matrix.grad.lerp(momentum, MOMENTUM))
                update = update * (0.2 * max(matrix.shape) ** 0.5) + group["weight_decay"] * matrix
                matrix.sub_(group["lr"] * update)
