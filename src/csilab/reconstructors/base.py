"""The interface of a reconstructor, and the plain one."""

from collections.abc import Iterable
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

from torch import Tensor

from csilab.part import Part
from csilab.phy.records import Channel, Estimate, Feedback, FitLog, Uplink
from csilab.phy.selection import Selection


class Evidence(NamedTuple):
    """All that the base station has once the report is in.

    `uplink` is None where the channels have none, and `coherent` is the codebook's attribute.
    """

    feedback: Feedback
    selection: Selection
    uplink: Uplink | None
    coherent: bool = True


@runtime_checkable
class ReconstructorFit(Protocol):
    def fit(self, examples: Iterable[tuple[Evidence, Channel]]) -> FitLog | None:
        """Learn from evidence beside the true downlink. It can be iterated more than once."""


@runtime_checkable
class ReconstructorLoss(Protocol):
    def loss(self, evidence: Evidence, downlink: Channel) -> tuple[Tensor, Estimate]:
        """The number that training lowers, and the estimate that it was taken on."""


class Reconstructor(Part):
    """Turns a decoded report into a channel. This base puts the coefficients on their ports.

    A constructor may ask for `system` and `oversampling`. A reconstructor that learns implements
    `ReconstructorFit`, `ReconstructorLoss` or both.
    """

    protocols: ClassVar = {"fit": ReconstructorFit, "loss": ReconstructorLoss}

    needs_prior: bool = False

    def forward(self, evidence: Evidence) -> Estimate:
        return evidence.selection.ports.expand(evidence.feedback.coefficients)
