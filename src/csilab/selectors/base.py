"""The interface of a selector."""

from abc import ABC, abstractmethod
from typing import Literal

from csilab.part import Part
from csilab.phy.records import PortRequest, Uplink
from csilab.phy.selection import Selection


class Selector(Part, ABC):
    """Chooses CSI-RS ports at the base station.

    A constructor may ask for `system` and `oversampling`. A selector that learns defines
    `fit(batches)`, on a re-iterable collection of `Batch`, or `loss(batch, request)`.
    """

    observes: Literal["nothing", "uplink", "clean_uplink", "downlink"] = "uplink"
    """What the link hands to `forward`. The last two make an oracle."""

    beamformed: bool = True
    """False for plain antennas, which ignore the port count."""

    has_prior: bool = False
    """Whether its selections carry a prior covariance."""

    any_count: bool = False
    """Whether its loss ignores the request, so that one training serves every port count."""

    def check_count(self, count: int) -> None:
        """Refuse a port count that it cannot serve, before any training."""

    @abstractmethod
    def forward(self, uplink: Uplink, request: PortRequest) -> Selection:
        """The ports for each sample. A selector that observes nothing gets an empty uplink."""
