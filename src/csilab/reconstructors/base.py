"""The interface of a reconstructor, and the plain one."""

from typing import NamedTuple

from csilab.part import Part
from csilab.phy.records import Estimate, Feedback, Uplink
from csilab.phy.selection import Selection


class Evidence(NamedTuple):
    """All that the base station has once the report is in.

    `uplink` is None where the channels have none, and `coherent` is the codebook's attribute.
    """

    feedback: Feedback
    selection: Selection
    uplink: Uplink | None
    coherent: bool = True


class Reconstructor(Part):
    """Turns a decoded report into a channel. This base puts the coefficients on their ports.

    A constructor may ask for `system` and `oversampling`. A reconstructor that learns defines
    `fit(examples)`, on a re-iterable collection of (`Evidence`, downlink), or
    `loss(evidence, downlink)`, which returns the loss and the estimate.
    """

    needs_prior: bool = False

    def forward(self, evidence: Evidence) -> Estimate:
        return evidence.selection.ports.expand(evidence.feedback.coefficients)
