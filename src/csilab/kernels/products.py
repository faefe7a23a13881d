"""Products of many rows with one matrix."""

from collections.abc import Callable
from typing import Any

import torch
from jaxtyping import Complex, Float
from torch import Tensor
from torch.nn import functional


def _convolved(convolve: Callable[..., Tensor], rows: Tensor, matrix: Tensor, *bias: Any) -> Tensor:
    # The image is one pixel high. Without a stride, one thread would take the slow kernels.
    image = rows.contiguous()[None, None].permute(0, 3, 1, 2)
    product = convolve(image, matrix[:, :, None, None], *bias, stride=(2, 1))
    return product.permute(0, 2, 3, 1)[0, 0]


class _Linear(torch.autograd.Function):
    """The convolution's own gradient for the weight takes three times as long as a product."""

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
    """`functional.linear`. In float32 on a CPU it goes as a 1×1 convolution, whose kernels use
    AVX-512 on AMD processors too, where those of the matrix product do not."""
    plain = not x.is_cpu or torch.is_autocast_enabled("cpu") or torch.compiler.is_exporting()
    # As one matrix: with more axes, a frozen weight would be copied for each sample.
    product = (functional.linear if plain else _Linear.apply)(x.flatten(0, -2), weight, bias)
    return product.unflatten(0, x.shape[:-1])


def real_form(weight: Complex[Tensor, "output input"]) -> Float[Tensor, "2*output 2*input"]:
    """From interleaved parts to all the real parts of the product, and then the imaginary ones."""
    return torch.view_as_real(torch.cat([weight, -1j * weight]).conj_physical()).flatten(1).float()


def linear_power(
    x: Complex[Tensor, "sample copy *row input"], weight: Float[Tensor, "2*output 2*input"]
) -> Float[Tensor, "sample *row output"]:
    """The mean of |x·Wᵀ|² over copies, for the `real_form` of W."""
    parts = linear(torch.view_as_real(x.contiguous()).flatten(-2), weight).square_()
    if x.shape[1] == 1:
        return torch.add(*parts[:, 0].chunk(2, -1))
    return torch.add(*parts.sum(1).chunk(2, -1)).div_(x.shape[1])
