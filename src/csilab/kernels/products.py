"""Products of many rows with one matrix.

In float32 on a CPU they go as 1×1 convolutions. That is faster on AMD processors that have AVX-512,
since torch's convolutions use those instructions there and its matrix products do not.
"""

from collections.abc import Callable
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

linear_reference = functional.linear


def _convolved(convolve: Callable[..., Tensor], rows: Tensor, matrix: Tensor, *bias: Any) -> Tensor:
    # The image is one pixel high. Without a stride, one thread would take the slow kernels.
    image = rows.contiguous()[None, None].permute(0, 3, 1, 2)
    product = convolve(image, matrix[:, :, None, None], *bias, stride=(2, 1))
    return product.permute(0, 2, 3, 1)[0, 0]


class _Linear(torch.autograd.Function):
    """The convolution's own gradient for the weight is slower than a product."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows if ctx.needs_input_grad[1] else None, weight)
        # Detached, since autograd lets no caller change a Function's view in place.
        return _convolved(functional.conv2d, rows, weight, bias).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), needed = ctx.saved_tensors, ctx.needs_input_grad
        return (
            _convolved(functional.conv_transpose2d, gradient, weight) if needed[0] else None,
            _convolved(functional.conv_transpose2d, gradient.T, rows) if needed[1] else None,
            gradient.sum(0) if needed[2] else None,
        )


def linear(
    x: Float[Tensor, "*row input"],
    weight: Float[Tensor, "output input"],
    bias: Tensor | None = None,
) -> Float[Tensor, "*row output"]:
    """x·Wᵀ + b."""
    plain = not x.is_cpu or torch.is_autocast_enabled("cpu") or torch.compiler.is_exporting()
    # As one matrix: with more axes, a frozen weight would be copied for each sample.
    product = (linear_reference if plain else _Linear.apply)(x.flatten(0, -2), weight, bias)
    return product.unflatten(0, x.shape[:-1])
