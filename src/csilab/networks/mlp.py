"""A residual multilayer perceptron."""

from jaxtyping import Float
from torch import Tensor, nn

from csilab.networks.precision import RealNetwork


class ResidualMlp(RealNetwork):
    """Pre-normalized residual blocks beside a linear path from the input to the output."""

    def __init__(self, inputs: int, outputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.direct = nn.Linear(inputs, outputs)
        self.stem = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)
            )
            for _ in range(depth)
        )
        self.head = nn.Linear(width, outputs, bias=False)
        nn.init.zeros_(self.head.weight)

    def compute(self, x: Float[Tensor, "sample input"]) -> Float[Tensor, "sample output"]:
        hidden = self.stem(x)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.direct(x) + self.head(hidden)
