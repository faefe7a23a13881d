"""The convolutional backbone of Ma et al., Fig. 1."""

from collections.abc import Sequence

import torch
from jaxtyping import Complex, Float
from torch import Tensor, nn

from csilab.errors import InputError, check_choice, check_integer
from csilab.kernels.convolution import PaddedConv
from csilab.networks.precision import RealNetwork
from csilab.phy.linalg import divide, power

CHANNELS = (32, 64, 128, 256, 256)
STRIDES = ((1, 1), (2, 1), (2, 2), (2, 2), (2, 2))
PADDINGS = ("circular", "zero")


def peak_normalized(
    image: Complex[Tensor, "sample beam delay"],
) -> Complex[Tensor, "sample beam delay"]:
    """Each image, scaled so that its largest magnitude is 1."""
    return divide(image, power(image).amax((1, 2), keepdim=True).sqrt())


def planes(image: Complex[Tensor, "sample beam delay"]) -> Float[Tensor, "sample 2 beam delay"]:
    """The real and imaginary planes, which are channels-last in memory."""
    return torch.view_as_real(image).permute(0, 3, 1, 2)


class Cnn(RealNetwork):
    """Blocks of 3×3 convolution, BatchNorm and LeakyReLU(0.1); global pooling; one linear layer.

    Each block has one entry of `channels`, and one (beam, delay) pair of `strides`.
    """

    def __init__(
        self,
        outputs: int,
        padding: str = "circular",
        channels: Sequence[int] = CHANNELS,
        strides: Sequence[Sequence[int]] = STRIDES,
    ) -> None:
        super().__init__()
        check_choice("padding.mode", padding, PADDINGS)
        if not channels or len(channels) != len(strides) or any(len(s) != 2 for s in strides):
            raise InputError(f"channels={channels} needs one pair of strides={strides} for each")
        layers: list[nn.Module] = []
        for inputs, width, (down, across) in zip((2, *channels), channels, strides, strict=False):
            check_integer("channels", width)
            for step in (down, across):
                check_integer("strides", step)
            layers += [
                PaddedConv(inputs, width, (down, across), padding),
                nn.BatchNorm2d(width),
                nn.LeakyReLU(0.1, inplace=True),
            ]
        self.blocks = nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.head = nn.Linear(channels[-1], outputs)

    def compute(self, x: Float[Tensor, "sample 2 beam delay"]) -> Float[Tensor, "sample output"]:
        return self.head(self.blocks(x).mean((2, 3)))
