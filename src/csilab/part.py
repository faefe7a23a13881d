"""What selectors, codebooks and reconstructors have in common."""

import inspect
from typing import ClassVar, Literal, NamedTuple

from torch import Tensor, nn

from csilab.errors import InputError


class Network(NamedTuple):
    """A module with one real-valued input and output, and an example input, for export."""

    module: nn.Module
    example: Tensor


class Part(nn.Module):
    """One swappable part of a link.

    A part that learns implements its family's two protocols, or one of them: `fit` learns in closed
    form or by its own loop, and `loss` by gradient descent. It keeps what it learns in its
    `state_dict`.
    """

    protocols: ClassVar[dict[str, type]]
    """The family's protocol for each of the two methods."""

    capturable: bool = False
    """Whether it never waits for the GPU, so that a training step can be a CUDA graph."""

    free_keys: tuple[str, ...] = ()
    """Constructor arguments that play no role in what it learns, and may change afterwards."""

    unread: dict[str, str] = {}  # noqa: RUF012
    """Constructor arguments that the others have left with no effect, each with the reason."""

    caveat: str | None = None
    """What anyone who reads its scores must know. It stands under the table."""

    def implements(self, method: Literal["fit", "loss"]) -> bool:
        """Whether its class has the method. One with another signature is refused."""
        kind, protocol = type(self), self.protocols[method]
        if not issubclass(kind, protocol):
            return False
        expected = list(inspect.signature(getattr(protocol, method)).parameters)[1:]
        try:
            inspect.signature(getattr(self, method)).bind(*expected)
        except TypeError:
            raise InputError(
                f"{kind.__name__}.{method} must take (self, {', '.join(expected)}), "
                f"as {protocol.__name__} does"
            ) from None
        return True

    @property
    def learns(self) -> bool:
        return any([self.implements("fit"), self.implements("loss")])

    def networks(self) -> dict[str, Network]:
        """The trained networks to export, by name."""
        return {}

    def arrays(self) -> dict[str, Tensor]:
        """The learned tables to export, by name."""
        return {}
