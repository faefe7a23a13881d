"""The CNN port selector of Ma et al., eqs. (3)–(6)."""

from collections.abc import Iterable, Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from csilab.errors import check_choice
from csilab.networks.cnn import CHANNELS, STRIDES, Cnn, peak_normalized, planes
from csilab.networks.losses import Criterion, FocalLoss
from csilab.part import Network
from csilab.phy.air import Batch, first_samples
from csilab.phy.dft import Rotation
from csilab.phy.linalg import power, unit_power, wideband_layer
from csilab.phy.ports import DftPorts
from csilab.phy.records import PortRequest, Uplink
from csilab.phy.selection import Selection
from csilab.phy.system import System
from csilab.selectors.base import Selector
from csilab.selectors.classical import Paired, Static, Strongest, Wiener
from csilab.selectors.ranking import best_indices

RULES = {"strongest": Strongest, "paired": Paired, "wiener": Wiener, "static": Static}
RULE_SAMPLES = 5_120


class CnnSelector(Selector):
    """Scores every port of one rotation from the noisy uplink, and takes the top P.

    The classical selector named by `rotation` picks the rotation first. The labels are the top P
    of the clean uplink or of the downlink, in that rotation.
    """

    capturable = True

    def __init__(
        self,
        system: System,
        oversampling: int = 4,
        padding: str = "circular",
        criterion: Criterion | None = None,
        labels: str = "uplink",
        rotation: str = "wiener",
        channels: Sequence[int] = CHANNELS,
        strides: Sequence[Sequence[int]] = STRIDES,
    ) -> None:
        super().__init__()
        check_choice("selector.labels", labels, ("uplink", "downlink"))
        check_choice("selector.rotation", rotation, RULES)
        self.system, self.labels, self.criterion = system, labels, criterion or FocalLoss()
        self.rule = RULES[rotation](system, oversampling)
        self.network = Cnn(system.antennas * system.subbands, padding, channels, strides)

    def fit(self, batches: Iterable[Batch]) -> None:
        if isinstance(self.rule, Static | Wiener):
            self.rule.fit(first_samples(batches, RULE_SAMPLES))

    def forward(self, uplink: Uplink, request: PortRequest) -> Selection:
        logits, rotation = self._logits(uplink, request)
        return Selection(DftPorts(self.rule.basis, self._top(logits, request), rotation))

    def loss(self, batch: Batch, request: PortRequest) -> Tensor:
        assert batch.uplink is not None and batch.clean_uplink is not None
        logits, rotation = self._logits(batch.uplink, request)
        clean = batch.clean_uplink if self.labels == "uplink" else batch.downlink
        powers = power(self.rule.basis.transform(unit_power(clean), rotation)).sum(1)
        labels = torch.zeros_like(logits).scatter_(1, self._top(powers, request), 1.0)
        return self.criterion(logits, labels)

    def networks(self) -> dict[str, Network]:
        example = torch.randn(2, 2, self.system.antennas, self.system.subbands)
        return {"selector": Network(self.network, example)}

    def _logits(
        self, uplink: Uplink, request: PortRequest
    ) -> tuple[Float[Tensor, "sample port"], Rotation]:
        rotation = self.rule.rotation(uplink, request)
        image = self.rule.basis.transform(wideband_layer(unit_power(uplink.channel)), rotation)
        return self.network(planes(peak_normalized(image[:, 0]))), rotation

    def _top(self, scores: Tensor, request: PortRequest) -> Tensor:
        return best_indices(scores.reshape(len(scores), self.system.polarizations, -1), request)
