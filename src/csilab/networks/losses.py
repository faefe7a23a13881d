"""Losses of multi-label port selection, on logits."""

from collections.abc import Callable

from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from csilab.errors import check_number

Labels = Float[Tensor, "sample port"]
Criterion = Callable[[Labels, Labels], Tensor]


class BinaryCrossEntropy:
    """Eq. (5) of Ma et al."""

    def __call__(self, logits: Labels, labels: Labels) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits, labels)


class FocalLoss:
    """Eq. (6) of Ma et al.: each class weighted by the other's share, and hard ports stressed."""

    def __init__(self, gamma: float = 2.0) -> None:
        check_number("loss.gamma", gamma, low=0)
        self.gamma = gamma

    def __call__(self, logits: Labels, labels: Labels) -> Tensor:
        margins = logits * (2 * labels - 1)
        balance = (labels - labels.mean(1, keepdim=True)).abs()
        focus = (self.gamma * functional.logsigmoid(-margins)).exp()
        return -(balance * focus * functional.logsigmoid(margins)).mean()
