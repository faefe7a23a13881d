"""A covariance selector: an estimator of the downlink's covariance, and a port designer."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Literal

from torch import Tensor, nn

from csilab.part import Network
from csilab.phy.air import Batch
from csilab.phy.records import PortRequest, Uplink
from csilab.phy.selection import Selection
from csilab.phy.system import System
from csilab.selectors.base import Selector
from csilab.selectors.covariance.designer import PortDesigner
from csilab.selectors.covariance.frame import RealFrame
from csilab.selectors.covariance.model import Covariance


class CovarianceEstimator(nn.Module, ABC):
    """Estimates the downlink's covariance, as far as the uplink tells it."""

    observes: Literal["nothing", "uplink"] = "uplink"

    def __init__(self, system: System, frame: RealFrame) -> None:
        super().__init__()
        self.system, self.frame = system, frame

    @abstractmethod
    def forward(self, uplink: Uplink) -> Covariance: ...

    def fit(self, batches: Iterable[Batch]) -> None:
        """Learn in closed form, if it does."""

    def arrays(self) -> dict[str, Tensor]:
        return {}


class TrainedEstimator(CovarianceEstimator):
    """An estimator with a network."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...

    def networks(self) -> dict[str, Network]:
        return {}


class CovarianceSelector(Selector):
    """Ports that `designer` chooses for the covariance that `estimator` gives.

    Example:
        CovarianceSelector(PeriodogramCovariance(system), PortDesigner(system, beamforming="dft"))
    """

    has_prior = True
    any_count = True
    free_keys = ("oversampling", "beamforming", "loading", "ue", "weighting")

    def __init__(self, estimator: CovarianceEstimator, designer: PortDesigner) -> None:
        super().__init__()
        self.estimator, self.designer, self.observes = estimator, designer, estimator.observes
        if designer.beamforming == "dft":
            self.unread = dict.fromkeys(("loading", "weighting"), "it shapes only eigen-ports")
        elif designer.ue == "eigenvector":
            self.unread = {"loading": "the ports for an eigenvector UE have no loading"}
        elif designer.ue == "timed":
            self.unread = {"loading": "the ports for a timed UE have a loading of their own"}

    def fit(self, batches: Iterable[Batch]) -> None:
        self.designer.fit(batches)
        self.estimator.fit(batches)

    def check_count(self, count: int) -> None:
        self.designer.check_count(count)

    def forward(self, uplink: Uplink, request: PortRequest) -> Selection:
        return self.designer(self.estimator(uplink), request, self.observes == "nothing")

    def arrays(self) -> dict[str, Tensor]:
        return self.estimator.arrays()


class TrainedCovarianceSelector(CovarianceSelector):
    """The same, with an estimator that trains by gradient descent."""

    capturable = True
    estimator: TrainedEstimator

    def loss(self, batch: Batch, request: PortRequest) -> Tensor:
        return self.estimator.loss(batch)

    def networks(self) -> dict[str, Network]:
        return self.estimator.networks()
