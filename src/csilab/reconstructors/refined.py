"""LMMSE, followed by a network that corrects each subband."""

import torch
from torch import Tensor

from csilab.errors import check_integer
from csilab.networks.ring import RingNetwork
from csilab.part import Network
from csilab.phy.linalg import phasor, similarity, subband_layers, unit_power
from csilab.phy.records import Channel, Estimate
from csilab.phy.system import System
from csilab.reconstructors.base import Evidence
from csilab.reconstructors.lmmse import Lmmse

STEP = 0.1
"""The scale of the network's correction, beside an estimate of unit mean power."""

ERROR_FLOOR = 0.01
"""A rate grows with −log(error) until other noise takes over, at about this error."""


class Refined(Lmmse):
    """Learns what a linear estimate misses, such as how the UE scales and turns each subband.

    A `RingNetwork` of `depth` blocks and `width` features corrects the LMMSE estimate on the
    prior's `beams`. The loss is log(1 − SGCS + floor), which follows the rate.
    """

    def __init__(self, system: System, width: int = 192, depth: int = 3) -> None:
        super().__init__()
        check_integer("reconstructor.width", width)
        check_integer("reconstructor.depth", depth)
        self.shape = (system.subbands, 2 * system.antennas)
        self.network = RingNetwork(*self.shape, self.shape[1], width, depth)

    def forward(self, evidence: Evidence) -> Estimate:
        linear = unit_power(super().forward(evidence))[:, 0]
        assert evidence.selection.prior is not None
        beams = evidence.selection.prior.beams()
        local = linear.mT @ beams.mT
        turn = phasor(local[..., :1].sum(1, keepdim=True).angle())
        correction = self.network(torch.view_as_real(local * turn.conj()).flatten(2))
        local = local + STEP * turn * torch.view_as_complex(correction.unflatten(2, (-1, 2)))
        return (local @ beams.conj()).mT[:, None]

    def loss(self, evidence: Evidence, downlink: Channel) -> tuple[Tensor, Estimate]:
        estimate = self(evidence)
        errors = 1 - similarity(subband_layers(unit_power(downlink), 1), estimate)
        return (errors + ERROR_FLOOR).log().mean(), estimate

    def networks(self) -> dict[str, Network]:
        return {"reconstructor": Network(self.network, torch.randn(2, *self.shape))}
