"""The power of a planar array's channel on many oversampled DFT beams."""

import torch
from jaxtyping import Complex, Float
from torch import Tensor, nn

from csilab.kernels.products import linear

Rows = Complex[Tensor, "sample copy *row element"]
Powers = Float[Tensor, "sample *row beam"]


def _probes(size: int) -> Complex[Tensor, "probe element"]:
    return torch.fft.fft(torch.eye(2 * size - 1, dtype=torch.float64))[:, :size].contiguous()


def _dirichlet(beams: Complex[Tensor, "*beam element"]) -> Float[Tensor, "*beam probe"]:
    """The weight of each probe's power in each beam's power."""
    first, probes = beams[..., :1], _probes(beams.shape[-1])
    return first.abs().square() * (2 * (beams / first @ probes.mH).real - 1) / len(probes)


class BeamPowers(nn.Module):
    """|bᴴx|², as a mean over copies of x, for each Kronecker product b of two steering vectors.

    It is faster because the powers of 2N − 1 probe beams along an axis of N elements fix those of
    all other beams, which then take one real product. A power that is 70 dB below the strongest is
    lost in rounding.
    """

    probes: Tensor
    interpolation: Tensor

    def __init__(self, across: Tensor, up: Tensor) -> None:
        super().__init__()
        self.axes = across, up
        probes = torch.kron(_probes(across.shape[-1]), _probes(up.shape[-1]))
        # From interleaved parts to all the real parts of the products, and then the imaginary ones.
        real_form = torch.view_as_real(torch.cat([probes, 1j * probes])).flatten(1)
        interpolation = torch.kron(_dirichlet(across), _dirichlet(up)).flatten(0, -2)
        self.register_buffer("probes", real_form.float(), persistent=False)
        self.register_buffer("interpolation", interpolation.float(), persistent=False)

    def forward_reference(self, x: Rows) -> Powers:
        y = x @ torch.kron(*self.axes).flatten(0, -2).to(x).mH
        return (y.real**2 + y.imag**2).mean(1)

    def forward(self, x: Rows) -> Powers:
        parts = linear(torch.view_as_real(x.contiguous()).flatten(-2), self.probes).square_()
        parts = parts[:, 0] if x.shape[1] == 1 else parts.mean(1)
        return linear(torch.add(*parts.chunk(2, -1)), self.interpolation)
