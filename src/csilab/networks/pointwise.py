"""A linear map at every position of a batch."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional


def pointwise(
    x: Float[Tensor, "sample position input"], weight: Tensor, bias: Tensor | None = None
) -> Float[Tensor, "sample position output"]:
    """`functional.linear`. In float32 on a CPU it goes as a 1×1 convolution, whose kernels use
    AVX-512 on AMD processors too, where those of the matrix product do not."""
    if x.is_cpu and not (torch.is_autocast_enabled("cpu") or torch.compiler.is_exporting()):
        pixels = x.contiguous()[:, :, None].permute(0, 3, 1, 2)
        return functional.conv2d(pixels, weight[:, :, None, None], bias)[..., 0].mT
    # As one matrix: with more axes, a frozen weight would be copied for each sample.
    return functional.linear(x.flatten(0, 1), weight, bias).unflatten(0, x.shape[:2])


class Pointwise(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return pointwise(x, self.weight, self.bias)
