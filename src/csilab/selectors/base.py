"""The interface of a selector."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Literal, Protocol, runtime_checkable

from torch import Tensor

from csilab.part import Part
from csilab.phy.air import Batch
from csilab.phy.records import FitLog, PortRequest, Uplink
from csilab.phy.selection import Selection


@runtime_checkable
class SelectorFit(Protocol):
    def fit(self, batches: Iterable[Batch]) -> FitLog | None:
        """Learn from the training batches, which can be iterated more than once."""


@runtime_checkable
class SelectorLoss(Protocol):
    def loss(self, batch: Batch, request: PortRequest) -> Tensor:
        """The number that training lowers."""


class Selector(Part, ABC):
    """Chooses CSI-RS ports at the base station.

    A constructor may ask for `system` and `oversampling`. A selector that learns implements
    `SelectorFit`, `SelectorLoss` or both.
    """

    protocols: ClassVar = {"fit": SelectorFit, "loss": SelectorLoss}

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
