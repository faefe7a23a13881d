"""How far quantized coefficients are from the true ones: measured by the UE, expected by the BS."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from csilab.codebooks.nr.coefficients import LOWEST, TOP_AMPLITUDE, Coefficients, Powers, Values
from csilab.phy.linalg import divide, power

# Mean squared errors over the square of the level in question.
INNER_LEVEL = 0.021
TOP_LEVEL = 0.012
LOWEST_LEVEL = 0.05
CLIPPED_LEVEL = 0.15
UNSENT = 0.4


def unexplained(values: Values, quantized: Values) -> Float[Tensor, " sample"]:
    """The power of `values` left after the best complex scale of each layer, summed over layers."""
    overlap = power((values * quantized.conj()).sum((2, 3)))
    return (power(values).sum((2, 3)) - divide(overlap, power(quantized).sum((2, 3)))).sum(1)


def coefficient_variance(
    coefficients: Coefficients, layer_limit: int, total_limit: int | None
) -> tuple[Powers, Float[Tensor, "sample layer 1"]]:
    """The expected squared error at each place of the bitmap, and on a port that is not selected.

    A coefficient that is left out lies below half its lowest level, or, where the report has
    reached one of its limits on the count, below the weakest one that is sent.
    """
    sent = coefficients.i17 > 0
    squared = coefficients.amplitudes().square()
    counts = sent.sum((2, 3), keepdim=True)
    total = counts.sum(1, keepdim=True)
    # Without a bitmap the lowest level stands for all that is weaker, down to zero.
    lowest = torch.where(total == sent[0].numel(), CLIPPED_LEVEL, LOWEST_LEVEL)
    share = torch.where(coefficients.i24 == TOP_AMPLITUDE, TOP_LEVEL, INNER_LEVEL)
    share = torch.where(coefficients.i24 == 0, lowest, share)

    weakest = squared.masked_fill(~sent, math.inf).amin((2, 3), keepdim=True)
    limited = (counts == layer_limit) | (total == (total_limit or 0))
    bound = torch.maximum((coefficients.references() * LOWEST / 2).square(), weakest * limited)
    return torch.where(sent, share * squared, UNSENT * bound), UNSENT * weakest[..., 0]
