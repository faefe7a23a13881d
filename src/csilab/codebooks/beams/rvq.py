"""Random vector quantization."""

import numpy as np
import torch
from torch import Tensor

from csilab.codebooks.beams.base import BeamCodebook
from csilab.errors import check_integer
from csilab.phy.linalg import unit_norm
from csilab.phy.system import System


def isotropic(shape: tuple[int, ...], seed: int) -> Tensor:
    """Unit vectors along the last axis, uniform on the complex sphere."""
    normal = np.random.default_rng(seed).standard_normal((*shape, 2), np.float32)
    return unit_norm(torch.view_as_complex(torch.from_numpy(normal)), -1)


class Rvq(BeamCodebook):
    """N = 2^`bits` independent random beams, uniform on the sphere and drawn from `seed`.

    On Nt antennas their expected gain is 1 − N·Beta(N, Nt / (Nt − 1)).
    """

    def __init__(
        self, system: System, num_ports: int | None = None, bits: int | None = None, seed: int = 0
    ) -> None:
        super().__init__(system, num_ports, bits)
        check_integer("codebook.seed", seed, low=0)
        codewords = isotropic((2**self.bits, system.antennas), seed)
        self.register_buffer("codewords", codewords, persistent=False)
