"""A link in which the base station chooses, for each user, among several links."""

from collections.abc import Sequence
from typing import Self

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from csilab.errors import InputError
from csilab.link import FeedbackLink
from csilab.phy.air import Batch
from csilab.phy.dft import DftBasis
from csilab.phy.linalg import divide, mean_power, unit_power
from csilab.phy.records import Report, Uplink
from csilab.phy.selection import Outcome, Pilots, Selection
from csilab.phy.system import System

SHARES = (1 / 128, 1 / 32, 1 / 8, 1 / 4)
"""The gate reads how much of the uplink's power lies on these shares of the DFT ports."""

RIDGE = 1e-3


class Gate(nn.Module):
    """Predicts from a noisy uplink a user's rate on each link, and takes the best at its `prices`.

    The prediction is quadratic in the uplink's SNR and in how concentrated its power is.
    """

    weights: Tensor
    prices: Tensor

    def __init__(self, system: System, links: int) -> None:
        super().__init__()
        self.basis = DftBasis(system, 1)
        self.register_buffer("weights", torch.zeros((len(SHARES) + 2) ** 2, links))
        self.register_buffer("prices", torch.zeros(links))

    def terms(self, uplink: Uplink) -> Float[Tensor, "sample term"]:
        powers = self.basis.grid_power(unit_power(uplink.channel), paired=True).flatten(1)
        held = powers.sort(descending=True).values.cumsum(1) / powers.shape[1]
        held = held[:, [int(share * (powers.shape[1] - 1)) for share in SHARES]]
        snr = divide(mean_power(uplink.channel), uplink.noise_power).clamp(1, 1e5)[:, None]
        features = torch.cat([torch.ones_like(snr), snr.log10() / 2 - 1, 2 * held - 1], 1)
        return (features[:, :, None] * features[:, None]).flatten(1)

    def fit(self, terms: Tensor, rates: Float[Tensor, "sample link"]) -> None:
        """Ridge regression of each link's rate."""
        terms, ridge = terms.double(), RIDGE * torch.eye(terms.shape[1], device=terms.device)
        gram, moments = terms.T @ terms / len(terms), terms.T @ rates.double() / len(terms)
        self.weights.copy_(torch.linalg.solve(gram + ridge, moments))

    def forward(self, batch: Batch) -> Int[Tensor, " sample"]:
        uplink = batch.air.on_subbands(batch.uplink)
        assert uplink is not None
        return (self.terms(uplink) @ self.weights - self.prices).argmax(1)


class EitherLink(FeedbackLink):
    """Each user gets the link `first` or one of the `others`, as the `gate` decides.

    It decides before any CSI-RS is sent, from the user's uplink alone. A user's estimate and bits
    are those of its one link. A drop pays for each user's own ports, and once for each set of
    shared ports that it uses. The precoder gets error covariances only if every link gives them.
    """

    def __init__(self, first: FeedbackLink, others: Sequence[FeedbackLink]) -> None:
        codebooks = [link.codebook for link in (first, *others)]
        if len({each.rank for each in codebooks}) > 1 or not all(c.max_bits for c in codebooks):
            raise InputError("alternatives must have the link's rank, and all a size in bits")
        super().__init__(
            first.system, first.selector, first.codebook, first.reconstructor, first.num_ports
        )
        self.others, self.gate = nn.ModuleList(others), Gate(first.system, len(codebooks))

    @property
    def links(self) -> list[FeedbackLink]:
        return [self, *(each for each in self.others if isinstance(each, FeedbackLink))]

    @property
    def needs_uplink(self) -> bool:
        return True

    @property
    def gives_error(self) -> bool:
        return all(link.reconstructor.gives_error for link in self.links)

    def searching(self, search: str) -> Self:
        """The same links, to a UE that has `search`.

        A link whose codebook lacks that search changes to its own other one, if `search` is a
        change for the first link. So "eigenvector" behind ports goes with "plain" for Rel-16.
        """

        def changed(link: FeedbackLink) -> FeedbackLink:
            own = link.codebook
            rest = [each for each in own.searches if each != own.search]
            if search in own.searches:
                return link.searching(search)
            return link.searching(rest[0]) if rest and search != self.codebook.search else link

        other = super().searching(search)
        other.others = nn.ModuleList(map(changed, self.links[1:]))
        return other

    def outcomes(self, batch: Batch, selection: Selection | None = None) -> list[Outcome]:
        """Every user on each of the links."""
        return [super().forward(batch, selection), *(link(batch) for link in self.others)]

    def merged(self, outcomes: Sequence[Outcome], chosen: Int[Tensor, " sample"]) -> Outcome:
        """Each user's own part of the `outcomes`."""
        samples = torch.arange(len(chosen), device=chosen.device)

        def picked(values: Sequence[Tensor | None]) -> Tensor | None:
            given = [each for each in values if each is not None]
            return torch.stack(given)[chosen, samples] if len(given) == len(values) else None

        fields, bits = zip(*(each.report for each in outcomes), strict=True)
        return outcomes[0]._replace(
            report=Report(fields, picked(bits)),
            estimate=torch.stack([each.estimate for each in outcomes])[chosen, samples],
            coherent=False,
            error=picked([each.error for each in outcomes]),
            pilots=Pilots([each.selection.ports for each in outcomes], chosen),
        )

    @torch.no_grad()
    def forward(self, batch: Batch, selection: Selection | None = None) -> Outcome:
        return self.merged(self.outcomes(batch, selection), self.gate(batch))
