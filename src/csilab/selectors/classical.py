"""Selectors with no network: plain antennas, and DFT ports ranked by their power."""

from collections.abc import Iterable

import torch
from torch import Tensor

from csilab.phy.air import Batch
from csilab.phy.dft import DftBasis, GridPower, Rotation
from csilab.phy.linalg import unit_power
from csilab.phy.ports import Antennas
from csilab.phy.records import PortRequest, Uplink
from csilab.phy.selection import Selection
from csilab.phy.system import System
from csilab.selectors.base import Selector
from csilab.selectors.ranking import best_ports, best_rotation, normalized, wiener_power


class PlainAntennas(Selector):
    """CSI-RS from each antenna, with no beamforming."""

    observes = "nothing"
    beamformed = False
    capturable = True

    def forward(self, uplink: Uplink, request: PortRequest) -> Selection:
        return Selection(Antennas(request.count, uplink.channel.device))


class Strongest(Selector):
    """The paper's rule: take the P DFT ports that are strongest in the noisy uplink.

    It tries each of the rotations that `oversampling` gives (see `DftBasis`), and keeps the one
    whose P strongest ports hold the most power. A subclass changes the ranking through `scores`.
    """

    capturable = True

    def __init__(self, system: System, oversampling: int = 4) -> None:
        super().__init__()
        self.basis = DftBasis(system, oversampling)

    def scores(self, uplink: Uplink) -> GridPower:
        """How much each port is worth, in any unit for each sample."""
        return self.basis.grid_power(uplink.channel)

    def rotation(self, uplink: Uplink, request: PortRequest) -> Rotation:
        return best_rotation(self.basis, self.scores(uplink), request)

    def forward(self, uplink: Uplink, request: PortRequest) -> Selection:
        shared = self.observes == "nothing"
        return Selection(best_ports(self.basis, self.scores(uplink), request, shared))


class UplinkOracle(Strongest):
    """The paper's rule on the uplink without its noise, which no base station has."""

    observes = "clean_uplink"


class DownlinkOracle(Strongest):
    """The paper's rule on the downlink itself, which no base station has."""

    observes = "downlink"


class Paired(Strongest):
    """As `Strongest`, with the same beams and delays in both polarizations.

    A path reaches both from one direction, so the mean of their two powers is a steadier guide.

    >>> uplink = Uplink(torch.randn(1, 1, 32, 8, dtype=torch.complex64), noise_power=torch.zeros(1))
    >>> Paired(System())(uplink, PortRequest(count=4)).ports.groups  # each port's polarization
    tensor([[0, 0, 1, 1]])
    """

    def scores(self, uplink: Uplink) -> GridPower:
        return self.basis.grid_power(uplink.channel, paired=True)


class _MeanPower(Strongest):
    mean: Tensor

    def __init__(self, system: System, oversampling: int = 4) -> None:
        super().__init__(system, oversampling)
        self.register_buffer("mean", torch.ones(self.basis.grid_shape))

    def fit(self, batches: Iterable[Batch]) -> None:
        """Each port's mean share of a training downlink's power."""
        total, count = torch.zeros_like(self.mean), 0
        for batch in batches:
            total += self.basis.grid_power(unit_power(batch.downlink)).sum(0)
            count += len(batch.downlink)
        self.mean.copy_(total.clamp(min=0) / count)

    def arrays(self) -> dict[str, Tensor]:
        return {"mean_power": self.mean}


class Static(_MeanPower):
    """The rotation and ports that are strongest on average in training, for every user."""

    observes = "nothing"

    def scores(self, uplink: Uplink) -> GridPower:
        return self.mean[None]


class Wiener(_MeanPower):
    """As `Paired`, but the noisier the uplink, the more it trusts each port's mean in training."""

    def scores(self, uplink: Uplink) -> GridPower:
        channel, noise_share = normalized(uplink)
        observed = self.basis.grid_power(channel, paired=True)
        return wiener_power(observed, self.mean.mean(0, keepdim=True), noise_share)
