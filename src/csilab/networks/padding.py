"""3×3 convolutions with circular or zero padding."""

from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from csilab.kernels.products import linear

PADDINGS = ("circular", "zero")

SMALL_IMAGE = 32
"""Up to this many pixels, a CPU multiplies patches two to four times faster than it convolves."""


class _Wrap(torch.autograd.Function):
    """One row and column before the image, and `bottom` and `right` after, from the far edges.

    Autograd's own circular padding copies the whole image several times in each direction.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, bottom: int, right: int) -> Tensor:
        batch, channels, height, width = x.shape
        ctx.size = height, width
        padded = x.new_empty(batch, height + 1 + bottom, width + 1 + right, channels)
        image = x.permute(0, 2, 3, 1)
        rows = padded[:, 1 : height + 1]
        rows[:, :, 1 : width + 1] = image
        rows[:, :, 0] = image[:, :, -1]
        if right:
            rows[:, :, -1] = image[:, :, 0]
        padded[:, 0] = padded[:, height]
        if bottom:
            padded[:, -1] = padded[:, 1]
        return padded.permute(0, 3, 1, 2)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        height, width = ctx.size
        # In place: the convolution made this gradient for this function alone.
        padded = gradient.permute(0, 2, 3, 1)
        padded[:, height] += padded[:, 0]
        if padded.shape[1] > height + 1:
            padded[:, 1] += padded[:, -1]
        rows = padded[:, 1 : height + 1]
        rows[:, :, width] += rows[:, :, 0]
        if padded.shape[2] > width + 1:
            rows[:, :, 1] += rows[:, :, -1]
        return rows[:, :, 1 : width + 1].contiguous().permute(0, 3, 1, 2), None, None


def _windows(padded: Tensor, stride: tuple[int, ...]) -> Tensor:
    """A view `[sample, row, column, 3, 3, channel]`."""
    return padded.unfold(2, 3, stride[0]).unfold(3, 3, stride[1]).movedim(1, 5)


class _Patches(torch.autograd.Function):
    """Each output pixel's 3×3 neighborhood as one row. `unfold`'s own backward is slow."""

    @staticmethod
    def forward(ctx: Any, padded: Tensor, stride: tuple[int, ...]) -> Tensor:
        ctx.shape, ctx.stride = padded.permute(0, 2, 3, 1).shape, stride
        return _windows(padded, stride).flatten(3)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        padded = gradient.new_zeros(ctx.shape).permute(0, 3, 1, 2)
        windows, taps = _windows(padded, ctx.stride), gradient.unflatten(3, (3, 3, -1))
        for row, column in product(range(3), repeat=2):
            windows[:, :, :, row, column].add_(taps[:, :, :, row, column])
        return padded, None


class PaddedConv(nn.Conv2d):
    """The same function as `nn.Conv2d(..., 3, stride, padding=1, padding_mode=...)`, faster."""

    def __init__(self, inputs: int, outputs: int, stride: tuple[int, int], padding: str) -> None:
        self.circular = padding == "circular"
        mode: Any = "circular" if self.circular else "zeros"
        super().__init__(inputs, outputs, 3, stride, padding=1, bias=False, padding_mode=mode)

    def forward(self, x: Tensor) -> Tensor:
        small = x.is_cpu and x.shape[2] * x.shape[3] <= SMALL_IMAGE
        if torch.compiler.is_exporting() or not (small or self.circular):
            return super().forward(x)
        # A stride that divides the size never reaches the far edge's padding.
        bottom, right = (
            int((size - 1) % step == 0) for size, step in zip(x.shape[2:], self.stride, strict=True)
        )
        if self.circular:
            padded = _Wrap.apply(x, bottom, right)
        else:
            padded = functional.pad(x, (1, right, 1, bottom))
        if not small:
            return functional.conv2d(padded, self.weight, stride=self.stride)
        weight = self.weight.permute(0, 2, 3, 1).flatten(1)
        patches = _Patches.apply(padded, self.stride)
        return linear(patches, weight).permute(0, 3, 1, 2)
