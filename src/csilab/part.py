"""What selectors, codebooks and reconstructors have in common."""

from typing import NamedTuple

from torch import Tensor, nn


class Network(NamedTuple):
    """A module with one real-valued input and output, and an example input, for export."""

    module: nn.Module
    example: Tensor


class Part(nn.Module):
    """One swappable part of a link.

    A part that learns defines `fit` (in closed form or by its own loop), `loss` (by gradient
    descent), or both, and keeps what it learns in its `state_dict`.
    """

    capturable: bool = False
    """Whether it never waits for the GPU, so that a training step can be a CUDA graph."""

    free_keys: tuple[str, ...] = ()
    """Constructor arguments that play no role in what it learns, and may change afterwards."""

    @property
    def learns(self) -> bool:
        return hasattr(self, "fit") or hasattr(self, "loss")

    def networks(self) -> dict[str, Network]:
        """The trained networks to export, by name."""
        return {}

    def arrays(self) -> dict[str, Tensor]:
        """The learned tables to export, by name."""
        return {}
