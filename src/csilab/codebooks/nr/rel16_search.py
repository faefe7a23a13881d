"""The Rel-16 UE's search, which the standard leaves open."""

from typing import NamedTuple

import torch
from jaxtyping import Complex, Int
from torch import Tensor, nn

from csilab.codebooks.nr.alignment import Alignment
from csilab.codebooks.nr.coefficients import Coefficients, Powers, Strongest, quantize, select
from csilab.codebooks.search import referenced
from csilab.kernels.alignment import Vectors, step
from csilab.phy.linalg import power

# Tuned on simulated UMa channels, where a search seven times as long gains under 0.005 of SGCS.
BASES, STARTS, FINALISTS = 4, 5, 4
HEAT_ROUNDS, FINAL_ROUNDS, POLISH_STEPS = 1, 3, 2

HANDICAP = 1e-5
"""The share of its score that each later candidate gives up, so that rounding breaks no tie."""


class Choice(NamedTuple):
    """What the search found, before it is coded."""

    basis: Int[Tensor, " sample"]
    beams: Int[Tensor, "sample beam"]
    first_tap: Int[Tensor, " sample"]
    taps: Int[Tensor, "sample layer tap"]
    strongest: Strongest
    coefficients: Coefficients


class Rel16Search(nn.Module):
    """Maximizes the SGCS against each subband's eigenvectors, summed over layers.

    The beams with the most power need not be the ones that a few taps describe best, and the fit
    has local optima. So several bases race, each from several starts. A start takes one strong
    beam as the phase reference of every subband, so the eigenvectors' own phases play no part.
    """

    bases: Tensor
    forms: Tensor
    windows: Tensor

    def __init__(
        self,
        bases: Complex[Tensor, "basis beam element"],
        subbands: int,
        rank: int,
        num_beams: int,
        num_taps: int,
        max_nonzero: int,
        window: int,
    ) -> None:
        super().__init__()
        self.subbands, self.num_beams, self.num_taps = subbands, num_beams, num_taps
        self.max_nonzero = max_nonzero
        self.alignment = Alignment(subbands, num_taps, min(max_nonzero, 2 * max_nonzero // rank))
        first = -torch.arange(window if window < subbands else 1)
        windows = ((first[:, None] + torch.arange(window)) % subbands).sort().values
        # A beam's power vᴴRv is one real dot product with the covariance R.
        forms = torch.view_as_real(bases[..., None] * bases[..., None, :].conj())
        self.register_buffer("bases", bases, persistent=False)
        self.register_buffer("forms", forms.flatten(2).flatten(0, 1), persistent=False)
        self.register_buffer("windows", windows[:, 1:], persistent=False)

    def forward(self, layers: Complex[Tensor, "sample layer port subband"]) -> Choice:
        """`layers` are the ideal precoders, at unit norm."""
        bases, beams, targets = self._candidates(layers, BASES)
        winner, targets, precoders = self._race(targets)
        sample = torch.arange(len(layers), device=layers.device)
        basis, beams = bases[sample, winner], beams[sample, winner]
        return self._choice(basis, beams, targets, precoders, POLISH_STEPS)

    def plain(self, layers: Complex[Tensor, "sample layer port subband"]) -> Choice:
        """The textbook's search, which takes each step once.

        It makes the strongest port real on every subband. Then it takes the strongest beams, the
        strongest taps and the largest coefficients.
        """
        bases, beams, targets = self._candidates(referenced(layers), 1)
        return self._choice(bases[:, 0], beams[:, 0], targets[:, :, 0], targets[:, :, 0], 0)

    def _choice(
        self, basis: Tensor, beams: Tensor, targets: Vectors, precoders: Vectors, polish_steps: int
    ) -> Choice:
        """The strongest taps and coefficients of `precoders`, moved toward `targets`."""
        spectrum = self._spectrum(precoders)
        first_tap, taps, shift, strongest = self._taps(power(spectrum))
        places = ((taps + shift) % self.subbands)[..., None].expand(-1, -1, -1, spectrum.shape[3])

        # The race knew neither the window nor the limit that the layers share.
        values = spectrum.gather(2, places)
        kept = select(power(values), strongest, self.max_nonzero)
        for _ in range(polish_steps):
            sparse = torch.zeros_like(spectrum).scatter_(2, places, values * kept)
            precoders = self.alignment.precoders(sparse.permute(2, 3, 1, 0))
            values = self._spectrum(step(targets, precoders)[0]).gather(2, places)
        return Choice(basis, beams, first_tap, taps, strongest, quantize(values, strongest, kept))

    def _candidates(self, layers: Tensor, most: int) -> tuple[Tensor, Tensor, Vectors]:
        """The bases whose best beams hold the most power, those beams, and the layers on them."""
        count, rank = layers.shape[:2]
        rows = layers.mT.reshape(count, -1, self.bases.shape[-1])
        covariance = torch.view_as_real(rows.mT @ rows.conj()).flatten(1)
        energy = (covariance @ self.forms.T).unflatten(1, self.bases.shape[:2])
        energy, beams = _handicapped(energy, 2).topk(self.num_beams, sorted=False)
        bases = _handicapped(energy.sum(-1), 1).topk(min(most, len(self.bases))).indices
        beams = beams.take_along_dim(bases[..., None], 1).sort().values
        targets = rows @ self.bases[bases[..., None], beams].flatten(1, 2).mH
        targets = targets.view(count, rank, self.subbands, 2, -1, self.num_beams)
        return bases, beams, targets.permute(2, 3, 5, 4, 1, 0).flatten(1, 2).contiguous()

    def _race(self, targets: Vectors) -> tuple[Tensor, Vectors, Vectors]:
        """The best candidate's place, and its targets and precoders as `[..., layer, sample]`."""
        # The batch is [start, basis, layer, sample].
        energy = _handicapped(power(targets).sum(0), 0)
        strongest = energy.topk(min(STARTS, len(energy)), 0).indices
        starts = targets[:, :, None] * _pick(targets, strongest, 1)[:, None].sgn().conj()
        precoders, scores = self.alignment(targets[:, :, None], starts, HEAT_ROUNDS)

        # Layers share the beams only, so each brings its own n-th best start to a candidate.
        scores, order = _handicapped(scores, 0).sort(0, descending=True)
        finalists = _handicapped(scores.sum(2, keepdim=True).flatten(0, 1), 0).topk(FINALISTS, 0)[1]
        basis = finalists % scores.shape[1]
        start = _pick(order.flatten(0, 1), finalists, 0)
        targets = _pick(targets, basis, 2)
        precoders = _pick(precoders.flatten(2, 3), start * scores.shape[1] + basis, 2)
        precoders, scores = self.alignment(targets, precoders, FINAL_ROUNDS)

        scores = _handicapped(scores, 0)
        winner = _pick(basis, scores.sum(1, keepdim=True).argmax(0, keepdim=True), 0)
        best = scores.masked_fill(basis != winner, -1).argmax(0, keepdim=True)
        targets, precoders = (_pick(x, best, 2).squeeze(2) for x in (targets, precoders))
        return winner[0, 0], targets, precoders

    def _spectrum(self, precoders: Vectors) -> Complex[Tensor, "sample layer tap beam"]:
        return self.alignment.spectrum(precoders).permute(3, 2, 0, 1)

    def _taps(self, powers: Powers) -> tuple[Tensor, Tensor, Tensor, Strongest]:
        """M_initial, the taps, and the strongest coefficient's tap and beam. Taps count from it.

        Above 19 subbands, the taps of all layers must lie in one window.
        """
        peak = powers.flatten(2).argmax(2)
        shift, strongest = peak[..., None] // powers.shape[3], peak % powers.shape[3]
        around = (torch.arange(self.subbands, device=peak.device) + shift) % self.subbands
        energy = powers.sum(-1).gather(2, around)
        energy, slots = energy[:, :, self.windows].topk(self.num_taps - 1)
        window = _handicapped(energy.sum((1, 3)), 1).argmax(1)
        slots = slots.take_along_dim(window[:, None, None, None], 2)[:, :, 0].sort().values
        taps = nn.functional.pad(self.windows[window[:, None, None], slots], (1, 0))
        return -window, taps, shift, strongest


def _handicapped(scores: Tensor, dim: int) -> Tensor:
    factors = 1 - HANDICAP * torch.arange(scores.shape[dim], device=scores.device)
    return scores * factors.view(-1, *[1] * (scores.ndim - 1 - dim))


def _pick(x: Tensor, index: Tensor, dim: int) -> Tensor:
    """`gather`, with `index` broadcast over the other axes."""
    shape = list(x.shape)
    shape[dim] = index.shape[dim - x.ndim]
    return x.gather(dim, index.expand(shape))
