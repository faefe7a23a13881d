"""A space-frequency covariance, and its leading eigenvectors."""

from typing import NamedTuple

import torch
from jaxtyping import Complex, Float
from torch import Tensor

from csilab.phy.linalg import mean_power, phasor, unit_power
from csilab.phy.records import Channel, Estimate
from csilab.selectors.covariance.frame import Center, RealFrame

Stokes = Float[Tensor, "#sample 3"]
"""The covariance between polarizations is [[1 + s0, s1 − j·s2], [s1 + j·s2, 1 − s0]]."""

POWER_STEPS = 2
SMALL = 16


def stokes(channel: Channel, polarizations: int) -> Stokes:
    """Each sample's own polarization state, of length up to 1."""
    if polarizations == 1:
        return channel.real.new_zeros(len(channel), 3)
    first, second = unit_power(channel).unflatten(2, (2, -1)).unbind(2)
    cross = (first.conj() * second).mean((1, 2, 3))
    return torch.stack([(mean_power(first) - mean_power(second)) / 2, cross.real, cross.imag], 1)


class Modes(NamedTuple):
    """Eigenvalues, with orthonormal eigenvectors: `between` polarizations ⊗ `within` one."""

    values: Float[Tensor, "#sample mode"]
    between: Complex[Tensor, "#sample mode polarization"]
    within: Float[Tensor, "#sample mode size"]


def real_product(rows: Complex[Tensor, "sample row n"], matrix: Tensor) -> Tensor:
    """`rows @ matrix` for a real matrix, at half the cost of a complex product."""
    product = torch.cat([rows.real, rows.imag], 1) @ matrix
    return torch.complex(*product.chunk(2, 1))


def strongest_modes(
    polarizations: Complex[Tensor, "#sample state polarization"],
    values: Float[Tensor, "#sample state mode"],
    vectors: Float[Tensor, "#sample #state mode size"],
    count: int,
) -> Modes:
    """The `count` largest of the eigenpairs of each polarization state, the largest first."""
    largest, order = values.flatten(1).topk(count)
    sample = torch.arange(len(order), device=order.device)[:, None]
    within = vectors.flatten(1, 2)[sample, order % (vectors.shape[1] * vectors.shape[2])]
    return Modes(largest, polarizations[sample, order // values.shape[2]], within)


class Covariance(NamedTuple):
    """R = (between polarizations) ⊗ (within one), for a downlink of unit mean power."""

    frame: RealFrame
    matrix: Float[Tensor, "#sample size size"]
    center: Center
    stokes: Stokes

    def polarization(self) -> tuple[Tensor, Complex[Tensor, "#sample mode polarization"]]:
        """The eigenvalues and eigenvectors between polarizations, in closed form."""
        if self.frame.system.polarizations == 1:
            ones = torch.ones_like(self.stokes[:, :1])
            return ones, ones[..., None].to(torch.complex64)
        balance, real, imag = self.stokes.unbind(1)
        half = torch.atan2(torch.hypot(real, imag), balance) / 2
        cos, sin = half.cos() + 0j, half.sin() * phasor(torch.atan2(imag, real))
        vectors = torch.stack([cos, sin, -sin.conj(), cos], 1).view(-1, 2, 2)
        length = self.stokes.norm(dim=1)
        return torch.stack([1 + length, (1 - length).clamp(min=0)], 1), vectors

    def beams(self) -> Complex[Tensor, "#sample beam antenna"]:
        """The centered beams of each polarization state, the stronger state first."""
        states = self.polarization()[1].conj()
        space = self.frame.space * self.frame.shift(self.center)[:, None]
        return (states[:, :, None, :, None] * space[:, None, :, None]).flatten(3).flatten(1, 2)

    def apply(self, channels: Estimate) -> Estimate:
        """R·h for each of a sample's channels."""
        coefficients = real_product(self.frame(channels, self.center), self.matrix)
        within = self.frame.inverse(coefficients, self.center)
        values, vectors = self.polarization()
        between = vectors.mT @ (values[..., None] * vectors.conj())
        within = within.reshape(*channels.shape[:2], values.shape[1], -1)
        return (between[:, None] @ within).view(channels.shape)

    def modes(self, count: int) -> Modes:
        """The `count` leading eigenpairs. Each vector's sign is fixed, so that results repeat."""
        shares, polarizations = self.polarization()
        values, vectors = leading(self.matrix, self.depth(count))
        products = shares[:, :, None] * values[:, None]
        return strongest_modes(polarizations, products, vectors[:, None], count)

    def depth(self, count: int) -> int:
        """Eigenvectors within one polarization that `count` modes may need."""
        # The weaker polarization nearly always deserves a quarter of the ports or more.
        needed = count if self.frame.system.polarizations == 1 else -(-3 * count // 4)
        return min(max(needed, 8), self.frame.size)


def inverse_cholesky(matrix: Tensor, out: Tensor | None = None) -> Tensor:
    """L⁻¹ for matrix = LLᵀ, by halves: batched products beat LAPACK's loop over small matrices."""
    size = matrix.shape[-1]
    out = torch.zeros_like(matrix) if out is None else out
    if size <= SMALL:
        identity = torch.eye(size, dtype=matrix.dtype, device=matrix.device)
        factor = torch.linalg.cholesky_ex(matrix).L
        return out.copy_(torch.linalg.solve_triangular(factor, identity, upper=False))
    top, bottom = slice(size // 2), slice(size // 2, None)
    first = inverse_cholesky(matrix[:, top, top], out[:, top, top])
    below = matrix[:, bottom, top] @ first.mT
    rest = torch.baddbmm(matrix[:, bottom, bottom], below, below.mT, alpha=-1)
    second = inverse_cholesky(rest, out[:, bottom, bottom])
    out[:, bottom, top] = (second @ (below @ first)).neg_()
    return out


def leading(matrix: Tensor, count: int) -> tuple[Tensor, Float[Tensor, "sample mode size"]]:
    """The leading eigenpairs, by subspace iteration from the strongest beams and Rayleigh–Ritz."""
    size = matrix.shape[-1]
    strongest = matrix.diagonal(dim1=1, dim2=2).topk(count).indices
    rows = matrix.gather(1, strongest[..., None].expand(-1, -1, size))
    for _ in range(POWER_STEPS):
        # In float64, since the Gram matrix squares a condition number of up to 1e5.
        precise = rows.double()
        basis = (inverse_cholesky(precise @ precise.mT) @ precise).float()
        rows = basis @ matrix
    values, rotation = torch.linalg.eigh(rows @ basis.mT)
    vectors = rotation.mT @ basis
    # Against a fixed vector with no structure: the largest entry often ties with its mirror image.
    reference = torch.arange(1, size + 1, device=matrix.device).sqrt().mul(100).cos()
    signs = torch.where(vectors @ reference < 0, -1.0, 1.0)
    return values.clamp(min=0), vectors * signs[..., None]
