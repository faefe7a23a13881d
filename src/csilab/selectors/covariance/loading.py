"""How much power each eigenvector gets, and how the ports share them."""

import math

import torch
from jaxtyping import Complex, Float
from torch import Tensor

from csilab.phy.linalg import phasor


def water_filling(
    values: Float[Tensor, "sample mode"],
    worths: Float[Tensor, "sample mode"],
    relative_error: float,
    pilot_noise: Tensor | float = 0.0,
) -> Float[Tensor, "sample mode"]:
    """The gains g that minimize the LMMSE error Σ ω/(1 + t), with t = g²λ/N, for worths ω.

    On spread ports every coefficient has the same noise, N = mean(g²·(σ² + ελ)), from pilots of
    fixed total power and from the quantizer. So Σ t·c = P with c = ε + σ²/λ, and
    t = max(0, μ·sqrt(ω/c) − 1). With ω = λ and no pilot noise, g is close to λ^(−1/4).
    """
    # In float64: under strong pilot noise, μ·sqrt(ω/c) is barely above 1 for the best mode.
    values = values.double().clamp(min=1e-6)
    costs = relative_error + pilot_noise / values
    merits = (worths.clamp(min=1e-9) / costs).sqrt()
    ranked, order = merits.sort(1, descending=True)
    costs = costs.gather(1, order)
    levels = (values.shape[1] + costs.cumsum(1)) / (ranked * costs).cumsum(1)
    ratios = (levels.amin(1, keepdim=True) * merits - 1).clamp(min=0)
    return (ratios / values).sqrt().to(worths.dtype)


def spreading(count: int, device: torch.device) -> Complex[Tensor, "port mode"]:
    """A unitary matrix that puts an equal share of each mode on every port.

    Its phases are irregular: with a plain DFT, a lone mode would fall on the quantizer's grid.
    """
    index = torch.arange(count, device=device, dtype=torch.float64)
    turns = index[:, None] * (index / count + index[:, None] * (math.sqrt(5) - 1) / 2)
    return (phasor(2 * math.pi * turns) / math.sqrt(count)).to(torch.complex64)


def alternating(count: int, device: torch.device) -> Complex[Tensor, "port mode"]:
    """Deals the modes to the two halves in turn, so that like ports have like power."""
    identity = torch.eye(count, dtype=torch.complex64, device=device)
    return torch.cat([identity[::2], identity[1::2]])
