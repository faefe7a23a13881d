"""A link in which the base station chooses, for each user, between two links."""

from typing import Self

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from csilab.errors import InputError
from csilab.link import FeedbackLink
from csilab.phy.air import Batch
from csilab.phy.dft import DftBasis
from csilab.phy.linalg import divide, mean_power, per_sample, unit_power
from csilab.phy.records import Report, Uplink
from csilab.phy.selection import Outcome, Selection
from csilab.phy.system import System

SHARES = (1 / 128, 1 / 32, 1 / 8, 1 / 4)
"""The gate reads how much of the uplink's power lies on these shares of the DFT ports."""

RIDGE = 1e-3


class Gate(nn.Module):
    """Predicts from a noisy uplink what ports of its own would add to a user's rate.

    The prediction is quadratic in the uplink's SNR and in how concentrated its power is.
    """

    weights: Tensor

    def __init__(self, system: System) -> None:
        super().__init__()
        self.basis = DftBasis(system, 1)
        self.register_buffer("weights", torch.zeros((len(SHARES) + 2) ** 2))

    def terms(self, uplink: Uplink) -> Float[Tensor, "sample term"]:
        powers = self.basis.grid_power(unit_power(uplink.channel), paired=True).flatten(1)
        held = powers.sort(descending=True).values.cumsum(1) / powers.shape[1]
        held = held[:, [int(share * (powers.shape[1] - 1)) for share in SHARES]]
        snr = divide(mean_power(uplink.channel), uplink.noise_power).clamp(1, 1e5)[:, None]
        features = torch.cat([torch.ones_like(snr), snr.log10() / 2 - 1, 2 * held - 1], 1)
        return (features[:, :, None] * features[:, None]).flatten(1)

    def fit(self, terms: Tensor, gains: Float[Tensor, " sample"]) -> None:
        """Ridge regression of `gains`, which are net of what the ports cost."""
        terms, ridge = terms.double(), RIDGE * torch.eye(terms.shape[1], device=terms.device)
        gram, moments = terms.T @ terms / len(terms), terms.T @ gains.double() / len(terms)
        self.weights.copy_(torch.linalg.solve(gram + ridge, moments))

    def forward(self, uplink: Uplink) -> Bool[Tensor, " sample"]:
        return self.terms(uplink) @ self.weights > 0


class EitherLink(FeedbackLink):
    """Each user gets ports of its own from the link `own`, or reports on the link `shared`.

    The `gate` decides before any CSI-RS is sent, from the user's uplink alone. A user's estimate
    and bits are those of its one link. The shared ports are always sent, and always paid for.
    The precoder gets error covariances only if both links give them.
    """

    def __init__(self, own: FeedbackLink, shared: FeedbackLink) -> None:
        if not (own.needs_uplink and own.selector.beamformed) or shared.selector.beamformed:
            raise InputError(
                "shared_run needs a link whose ports follow the uplink, and a run that has "
                "selector=antennas"
            )
        if own.codebook.rank != shared.codebook.rank or None in (
            own.codebook.max_bits,
            shared.codebook.max_bits,
        ):
            raise InputError("shared_run needs two links of one rank, each with a size in bits")
        super().__init__(own.system, own.selector, own.codebook, own.reconstructor, own.num_ports)
        self.shared, self.gate = shared, Gate(own.system)

    @property
    def gives_error(self) -> bool:
        return super().gives_error and self.shared.gives_error

    def searching(self, search: str) -> Self:
        """A UE with the lesser search for the one report has it for the other too."""
        other, theirs = super().searching(search), self.shared.codebook.searches
        if theirs:
            place = min(self.codebook.searches.index(search), len(theirs) - 1)
            other.shared = self.shared.searching(theirs[place])
        return other

    def both(self, batch: Batch, selection: Selection | None = None) -> tuple[Outcome, Outcome]:
        """Every user on each of the two links."""
        return super().forward(batch, selection), self.shared(batch)

    @torch.no_grad()
    def forward(self, batch: Batch, selection: Selection | None = None) -> Outcome:
        own, shared = self.both(batch, selection)
        chosen = self.gate(batch.air.on_subbands(batch.uplink))

        def either(ours: Tensor | None, theirs: Tensor | None) -> Tensor | None:
            if ours is None or theirs is None:
                return None
            return torch.where(per_sample(chosen, ours), ours, theirs)

        return own._replace(
            report=Report(
                (own.report.fields, shared.report.fields),
                either(own.report.bits, shared.report.bits),
            ),
            estimate=torch.where(per_sample(chosen, own.estimate), own.estimate, shared.estimate),
            coherent=False,
            error=either(own.error, shared.error),
            own_ports=chosen,
        )
