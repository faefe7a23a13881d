"""The Rel-16 UE's search, which the standard leaves open."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Complex, Int
from torch import Tensor, nn

from csilab.codebooks.nr.coefficients import Coefficients, Strongest, quantize, select
from csilab.codebooks.nr.standard import dft
from csilab.phy.linalg import divide, power


class Choice(NamedTuple):
    """What the search found, before it is coded."""

    basis: Int[Tensor, " sample"]
    beams: Int[Tensor, "sample beam"]
    first_tap: Int[Tensor, " sample"]
    taps: Int[Tensor, "sample layer tap"]
    strongest: Strongest
    coefficients: Coefficients


class Rel16Search(nn.Module):
    """Maximizes the SGCS against each subband's eigenvectors, summed over layers."""

    bases: Tensor
    delays: Tensor
    windows: Tensor

    def __init__(
        self, bases: Tensor, subbands: int, beams: int, taps: int, limit: int, window: int
    ) -> None:
        super().__init__()
        self.beams, self.taps, self.limit = beams, taps, limit
        first = -torch.arange(window if window < subbands else 1)
        windows = ((first[:, None] + torch.arange(window)) % subbands).sort().values
        self.register_buffer("bases", bases, persistent=False)
        self.register_buffer("delays", dft(subbands) / math.sqrt(subbands), persistent=False)
        self.register_buffer("windows", windows[:, 1:], persistent=False)

    def forward(self, targets: Complex[Tensor, "sample layer port subband"]) -> Choice:
        count, rank, _, subbands = targets.shape
        sample = torch.arange(count, device=targets.device)
        rows = targets.mT.reshape(count, -1, self.bases.shape[-1])
        energy = power(rows @ self.bases.flatten(0, 1).mH).sum(1).unflatten(1, self.bases.shape[:2])
        energy, beams = energy.topk(self.beams)
        basis = energy.sum(-1).argmax(1)
        beams = beams[sample, basis].sort().values
        b = (rows @ self.bases[basis[:, None], beams].mH).reshape(count, rank, subbands, -1)
        lead = b.take_along_dim(power(b).sum(2, keepdim=True).argmax(3, keepdim=True), 3)
        x = b * lead.sgn().conj()
        for _ in range(6):
            spectrum = self.delays.conj() @ x
            first, taps, strongest, values, kept = self._support(spectrum)
            w = self.delays[taps].mT @ (values * kept)
            scale = divide((w.conj() * b).sum(-1, keepdim=True), power(w).sum(-1, keepdim=True))
            x = w + divide(scale.conj() * (b - scale * w), power(scale).amax(2, keepdim=True))
        return Choice(basis, beams, first, taps, strongest, quantize(values, strongest, kept))

    def _support(self, spectrum: Tensor) -> tuple[Tensor, ...]:
        subbands, beams = spectrum.shape[2:]
        peak = power(spectrum).flatten(2).argmax(2)
        shift = (torch.arange(subbands, device=peak.device) + peak[..., None] // beams) % subbands
        spectrum = spectrum.take_along_dim(shift[..., None], 2)
        energy, slots = power(spectrum).sum(-1)[:, :, self.windows].topk(self.taps - 1)
        window = energy.sum((1, 3)).argmax(1)
        slots = slots.take_along_dim(window[:, None, None, None], 2)[:, :, 0].sort().values
        taps = nn.functional.pad(self.windows[window[:, None, None], slots], (1, 0))
        values = spectrum.take_along_dim(taps[..., None], 2)
        return -window, taps, peak % beams, values, select(power(values), peak % beams, self.limit)
