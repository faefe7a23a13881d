"""Fits a few delay-domain coefficients to vectors whose scale on each subband is free.

For targets b_t and a precoder w_t with a sparse spectrum, the SGCS is the mean of
|w_tᴴb_t|² / ‖w_t‖², which is ‖b_t‖² − min_α ‖b_t − α·w_t‖². The fit alternates between the
best α_t for each subband and a gradient step on w, after which the spectrum is made sparse again.
"""

import math

import torch
from torch import Tensor, nn

from csilab.codebooks.nr.standard import dft
from csilab.kernels.alignment import Fit, Vectors, align

HALVINGS = 7
OCTAVES = 12
"""The threshold on a coefficient's power is looked for this far below the strongest."""


class Alignment(nn.Module):
    """The fit with at most `limit` coefficients on `taps` taps, for many starts at once."""

    synthesis: Tensor

    def __init__(self, subbands: int, taps: int, limit: int) -> None:
        super().__init__()
        self.taps, self.limit = taps, limit
        self.register_buffer("synthesis", dft(subbands) / math.sqrt(subbands), persistent=False)

    def spectrum(self, precoders: Vectors) -> Vectors:
        """Subbands to taps."""
        return torch.tensordot(self.synthesis.mH, precoders, 1)

    def precoders(self, spectrum: Vectors) -> Vectors:
        """Taps to subbands."""
        return torch.tensordot(self.synthesis, spectrum, 1)

    def forward(self, targets: Vectors, precoders: Vectors, rounds: int) -> Fit:
        """The precoders after some rounds, and their SGCS summed over subbands."""
        return align(targets, precoders, self.synthesis, self._support, rounds)

    def _support(self, powers: Tensor) -> Tensor:
        """1 at the strongest coefficients of the strongest taps.

        The threshold comes from bisection, which is several times faster than `topk` on rows
        this short. It may keep a coefficient too few, which is enough to rank the starts.
        """
        energy = powers.sum(1, keepdim=True)
        powers *= energy >= energy.topk(self.taps, 0, sorted=False).values.amin(0)
        threshold, above = powers.amax((0, 1)), torch.empty_like(powers)
        for halving in range(1, HALVINGS + 1):
            lower = threshold * 2 ** (-OCTAVES / 2**halving)
            count = torch.ge(powers, lower, out=above).sum((0, 1))
            threshold = torch.where(count <= self.limit, lower, threshold)
        return torch.ge(powers, threshold, out=above)
