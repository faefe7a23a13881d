"""A residual perceptron that hands its hidden state on to the next one."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from csilab.networks.precision import RealNetwork


class Trunk(RealNetwork):
    """From features, followed by a state of `width` values, to outputs and a new state.

    Its outputs start at 0.
    """

    def __init__(self, inputs: int, outputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.sizes = [inputs, width]
        self.stem = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width)
            )
            for _ in range(depth)
        )
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, outputs)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def compute(self, x: Float[Tensor, "sample input"]) -> Float[Tensor, "sample output"]:
        features, state = x.split(self.sizes, 1)
        state = state + self.stem(features)
        for block in self.blocks:
            state = state + block(state)
        return torch.cat([self.head(self.norm(state)), state], 1)
