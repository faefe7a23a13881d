"""Products of many rows with one matrix."""

import torch
from jaxtyping import Complex, Float
from torch import Tensor
from torch.nn import functional


def linear(
    x: Float[Tensor, "*row input"],
    weight: Float[Tensor, "output input"],
    bias: Tensor | None = None,
) -> Float[Tensor, "*row output"]:
    """`functional.linear`. In float32 on a CPU it goes as a 1×1 convolution, whose kernels use
    AVX-512 on AMD processors too, where those of the matrix product do not."""
    # As one matrix: with more axes, a frozen weight would be copied for each sample.
    rows = x.reshape(-1, x.shape[-1])
    if x.is_cpu and not (torch.is_autocast_enabled("cpu") or torch.compiler.is_exporting()):
        # The image is one pixel high. Without a stride, one thread would take the slow kernels.
        image = rows.contiguous()[None, None].permute(0, 3, 1, 2)
        image = functional.conv2d(image, weight[:, :, None, None], bias, stride=(2, 1))
        product = image.permute(0, 2, 3, 1)
    else:
        product = functional.linear(rows, weight, bias)
    return product.reshape(*x.shape[:-1], len(weight))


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
