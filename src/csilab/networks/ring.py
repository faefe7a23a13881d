"""A residual network over a ring of positions, such as delays or subbands."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from csilab.kernels.products import linear
from csilab.networks.precision import RealNetwork


class _Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class _WithNeighbors(_Linear):
    """A linear map of each position, the one before it and the one after it."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(3 * inputs, outputs)

    def forward(self, x: Float[Tensor, "sample position feature"]) -> Tensor:
        return super().forward(torch.cat([x, x.roll(1, 1), x.roll(-1, 1)], 2))


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.gather, self.scatter = _WithNeighbors(width, width), _Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.scatter(functional.silu(self.gather(self.norm(x))))


class RingNetwork(RealNetwork):
    """Circular convolutions of length 3, as matrix products, with one mean over the ring.

    Each position has a learned offset, so the network knows where it is. Its output starts at 0.
    """

    def __init__(self, positions: int, inputs: int, outputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.stem = _WithNeighbors(inputs, width)
        self.offsets = nn.Parameter(torch.zeros(1, positions, width))
        self.pool = nn.Linear(width, width)
        self.blocks = nn.ModuleList(_Block(width) for _ in range(depth))
        self.norm = nn.LayerNorm(width)
        self.head = _Linear(width, outputs)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def compute(
        self, x: Float[Tensor, "sample position input"]
    ) -> Float[Tensor, "sample position output"]:
        hidden = self.stem(x)
        hidden = hidden + self.offsets.to(hidden.dtype)
        for index, block in enumerate(self.blocks):
            hidden = block(hidden)
            if index == 0:
                hidden = hidden + self.pool(hidden.mean(1, keepdim=True))
        return self.head(self.norm(hidden))
