"""3×3 convolutions with circular or zero padding."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from csilab.kernels.products import linear
from csilab.kernels.rows import own_rows

SMALL_IMAGE = 32
"""Up to this many pixels, a CPU multiplies patches faster than it convolves."""


class PaddedConv(nn.Conv2d):
    """`nn.Conv2d` of size 3, with one pixel of "circular" or "zero" padding and no bias.

    It is faster on a CPU because it pads by one gather of pixels, where torch copies the image
    several times. For a small image the gather makes each output's 3×3 patch, and the convolution
    is one matrix product.
    """

    forward_reference = nn.Conv2d.forward

    def __init__(self, inputs: int, outputs: int, stride: tuple[int, int], padding: str) -> None:
        self.circular = padding == "circular"
        mode: Any = "circular" if self.circular else "zeros"
        super().__init__(inputs, outputs, 3, stride, padding=1, bias=False, padding_mode=mode)

    def forward(self, x: Tensor) -> Tensor:
        small = x.shape[2] * x.shape[3] <= SMALL_IMAGE
        if not x.is_cpu or torch.compiler.is_exporting() or not (small or self.circular):
            return self.forward_reference(x)
        # The rows and columns that the windows reach, from −1 on.
        rows, columns = (
            torch.arange(-1, (size - 1) // step * step + 2)
            for size, step in zip(x.shape[2:], self.stride, strict=True)
        )
        # With a last row and column of zeros, wrapping around is zero padding.
        image = (x if self.circular else functional.pad(x, (0, 1, 0, 1))).movedim(1, 3)
        height, width = image.shape[1:3]
        pixels = rows[:, None] % height * width + columns % width
        if small:
            pixels = pixels.unfold(0, 3, self.stride[0]).unfold(1, 3, self.stride[1])
        taken = own_rows(image.flatten(1, 2), pixels.reshape(1, -1)).unflatten(1, pixels.shape)
        if small:
            return linear(taken.flatten(3), self.weight.movedim(1, 3).flatten(1)).movedim(3, 1)
        return functional.conv2d(taken.movedim(3, 1), self.weight, stride=self.stride)
