"""A selector from outside the package."""

import torch

from csilab.phy.dft import DftBasis
from csilab.phy.linalg import unit_power
from csilab.phy.selection import Selection
from csilab.selectors.base import Selector
from csilab.selectors.ranking import best_ports


class Shrunk(Selector):
    """Ranks DFT ports by a fixed blend of their uplink power and their mean power in training."""

    def __init__(self, system, oversampling, weight):
        super().__init__()
        self.basis, self.weight = DftBasis(system, oversampling), weight
        self.register_buffer("mean", torch.zeros(self.basis.grid_shape))

    def fit(self, batches):
        powers = [self.basis.grid_power(unit_power(b.downlink)).mean(0) for b in batches]
        self.mean.copy_(torch.stack(powers).mean(0))

    def forward(self, uplink, request):
        heard = self.basis.grid_power(unit_power(uplink.channel))
        scores = (1 - self.weight) * heard + self.weight * self.mean
        return Selection(best_ports(self.basis, scores, request))
