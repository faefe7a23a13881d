"""DFT beams that can be turned, so that the first one points in any given direction."""

import math

import torch
from jaxtyping import Complex, Float
from torch import Tensor, nn

from csilab.phy.dft import centered_dft, from_middle
from csilab.phy.linalg import phasor
from csilab.phy.system import System

Center = Float[Tensor, "#sample 2"]
"""A horizontal and a vertical spatial frequency, in cycles per element."""


class CenteredBeams(nn.Module):
    """One polarization's beams, with phases from the array's middle: a path is real in them."""

    space: Tensor
    positions: Tensor

    def __init__(self, system: System) -> None:
        super().__init__()
        self.system, across, up = system, system.horizontal, system.vertical
        space = torch.kron(centered_dft(across), centered_dft(up)).to(torch.complex64)
        positions = torch.cartesian_prod(from_middle(across), from_middle(up)).float()
        self.register_buffer("space", space, persistent=False)
        self.register_buffer("positions", positions, persistent=False)

    def shift(self, center: Center) -> Complex[Tensor, "#sample element"]:
        """The phases that move `center` to zero."""
        return phasor(-2 * math.pi * (center @ self.positions.T))

    def shifted_space(self, center: Center) -> Complex[Tensor, "#sample beam element"]:
        """The transform across the array, as a matrix for each sample."""
        return self.space * self.shift(center)[:, None]
