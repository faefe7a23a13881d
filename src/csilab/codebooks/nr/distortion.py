"""How far quantized coefficients are from the true ones: measured by the UE, expected by the BS."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from csilab.codebooks.nr.coefficients import LOWEST, TOP_AMPLITUDE, Coefficients, Values
from csilab.phy.linalg import divide, power

# Mean squared errors over the square of the level in question, as measured on simulated ports
# with flat and with falling powers. Plain rounding to 3 dB and 16 phases would give 0.023.
INNER_LEVEL = 0.021
TOP_LEVEL = 0.01
LOWEST_LEVEL = 0.06
CLIPPED_LEVEL = 0.14
UNSENT = 0.38
UNSELECTED = 1.8


def unexplained(values: Values, quantized: Values) -> Float[Tensor, " sample"]:
    """The power of `values` left after the best complex scale of each layer, summed over layers."""
    overlap = power((values * quantized.conj()).sum((2, 3)))
    return (power(values).sum((2, 3)) - divide(overlap, power(quantized).sum((2, 3)))).sum(1)


def port_variance(
    coefficients: Coefficients, layer_limit: int, total_limit: int | None
) -> tuple[Float[Tensor, "sample layer port"], Float[Tensor, " sample"]]:
    """The expected squared error, summed over taps, on each selected port and on any other.

    A coefficient that is left out lies below half its lowest level, or, where the report has
    reached one of its limits on the count, below the weakest one that is sent. A pair of ports
    that is not selected lies below the weakest pair that is.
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
    variance = torch.where(sent, share * squared, UNSENT * bound)

    pairs = torch.where(sent, squared, variance).sum(2).unflatten(2, (2, -1)).mean((1, 2))
    # The more steeply the selected pairs' powers fall, the further below them the others lie.
    flatness = pairs.amin(1) / pairs.mean(1)
    return variance.sum(2), (UNSELECTED * flatness).clamp_max(1) * pairs.amin(1)
