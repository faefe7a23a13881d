"""A space-frequency covariance, and its leading eigenvectors."""

from typing import NamedTuple

import torch
from jaxtyping import Complex, Float
from torch import Tensor

from csilab.kernels.factorization import leading
from csilab.kernels.rows import own_rows
from csilab.phy.linalg import mean_power, phasor, unit_power
from csilab.phy.records import Channel, Estimate
from csilab.selectors.covariance.frame import Center, RealFrame

LEAST_WORTH = 0.02
"""The weight of an error that lies wholly along the user's own channel."""

Stokes = Float[Tensor, "#sample 3"]
"""The covariance between polarizations is [[1 + s0, s1 − j·s2], [s1 + j·s2, 1 − s0]]."""


def stokes(channel: Channel, polarizations: int) -> Stokes:
    """Each sample's own polarization state, of length up to 1."""
    if polarizations == 1:
        return channel.real.new_zeros(len(channel), 3)
    first, second = unit_power(channel).unflatten(2, (2, -1)).unbind(2)
    cross = (first.conj() * second).mean((1, 2, 3))
    return torch.stack([(mean_power(first) - mean_power(second)) / 2, cross.real, cross.imag], 1)


class Modes(NamedTuple):
    """Eigenvalues, with orthonormal eigenvectors: `between` polarizations ⊗ `within` one.

    `worths` are the eigenvalues, each weighted by how much an error along its vector matters.
    """

    values: Float[Tensor, "#sample mode"]
    worths: Float[Tensor, "#sample mode"]
    between: Complex[Tensor, "#sample mode polarization"]
    within: Float[Tensor, "#sample mode size"]


def mean_along(
    vectors: Float[Tensor, "sample *mode size"], spatial: Float[Tensor, "sample beam beam"]
) -> Float[Tensor, "sample *mode"]:
    """vᵀ(S ⊗ I)v for each vector v, where the matrix S acts across beams."""
    rows = vectors.unflatten(-1, (spatial.shape[-1], -1)).mT.flatten(1, -2)
    return (rows @ spatial.contiguous() * rows).view(vectors.shape).sum(-1)


class Covariance(NamedTuple):
    """R = (between polarizations) ⊗ (within one), for a downlink of unit mean power."""

    frame: RealFrame
    matrix: Float[Tensor, "#sample size size"]
    center: Center
    stokes: Stokes
    exposure: Complex[Tensor, "element element"] | None = None
    """Where other users' precoders lie: the mean of conj(w)·wᵀ. None weighs all errors alike."""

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
        space = self.frame.shifted_space(self.center)
        return (states[:, :, None, :, None] * space[:, None, :, None]).flatten(3).flatten(1, 2)

    def apply(self, channels: Estimate) -> Estimate:
        """R·h for each of a sample's channels."""
        coefficients = self.frame(channels, self.center) @ self.matrix.to(channels.dtype)
        within = self.frame.inverse(coefficients, self.center)
        values, vectors = self.polarization()
        between = vectors.mT @ (values[..., None] * vectors.conj())
        within = within.reshape(*channels.shape[:2], values.shape[1], -1)
        return (between[:, None] @ within).view(channels.shape)

    def spatial(self) -> Float[Tensor, "#sample beam beam"]:
        """The covariance on one subband."""
        return self.blocks().diagonal(dim1=3, dim2=4).mean(-1)

    def blocks(self) -> Float[Tensor, "#sample beam beam delay delay"]:
        shape = self.frame.system.elements, self.frame.system.subbands
        return self.matrix.view(-1, *shape, *shape).transpose(2, 3)

    def modes(self, count: int) -> Modes:
        """The `count` eigenpairs that are worth the most."""
        values, vectors = leading(self.matrix, self.depth(count))
        return self.best(values[:, None], vectors[:, None], count)

    def best(
        self,
        values: Float[Tensor, "#sample #state mode"],
        vectors: Float[Tensor, "#sample #state mode size"],
        count: int,
    ) -> Modes:
        """The best `count` products of a polarization state and an eigenpair, the best first.

        Under zero-forcing an error leaks the other users' beams, which lie in `exposure` and are
        orthogonal to the user's own channel. So an error outside the one or along the other is
        worth less.
        """
        shares, states = self.polarization()
        worths = values = shares[..., None] * values
        if self.exposure is not None:
            space, spatial = self.frame.shifted_space(self.center), self.spatial()
            own = mean_along(vectors, spatial / spatial.diagonal(0, 1, 2).sum(1)[:, None, None])
            others = mean_along(vectors, (space @ self.exposure @ space.mH).real)
            outside_own = 1 - own * shares[..., None] / shares.shape[1]
            worths = values * others * outside_own.clamp(min=LEAST_WORTH)
        worths, order = worths.flatten(1).topk(count)
        within = own_rows(vectors.flatten(1, 2), order % (vectors.shape[1] * vectors.shape[2]))
        between = own_rows(states, order // values.shape[2])
        return Modes(values.flatten(1).gather(1, order), worths, between, within)

    def depth(self, count: int) -> int:
        """Eigenvectors within one polarization that `count` modes may need."""
        # The weaker polarization nearly always deserves a quarter of the ports or more.
        needed = count if self.frame.system.polarizations == 1 else -(-3 * count // 4)
        return min(max(needed, 8), self.frame.size)
