"""The residual reconstructor of Ma et al., eqs. (7)–(8)."""

from collections.abc import Iterable, Sequence

import torch
from jaxtyping import Complex
from torch import Tensor, nn

from csilab.errors import check_number
from csilab.networks.cnn import CHANNELS, STRIDES, Cnn, peak_normalized, planes
from csilab.part import Network
from csilab.phy.dft import DftBasis, Rotation
from csilab.phy.linalg import divide, phasor, power, subband_layers, unit_power, wideband_layer
from csilab.phy.ports import DftPorts
from csilab.phy.records import Channel, Estimate, FitLog
from csilab.phy.system import System
from csilab.reconstructors.base import Evidence, Reconstructor

Image = Complex[Tensor, "sample beam delay"]
CALIBRATION_SAMPLES = 4_096


class WeightedShortcut(nn.Module):
    """input + w × network(input) on real and imaginary planes, or the network alone."""

    weight: Tensor

    def __init__(self, network: Cnn, weight: float, shortcut: bool) -> None:
        super().__init__()
        self.network, self.shortcut = network, shortcut
        self.register_buffer("weight", torch.tensor(float(weight)))

    def forward(self, x: Tensor) -> Tensor:
        output = self.weight * self.network(x).unflatten(1, (*x.shape[2:], 2)).permute(0, 3, 1, 2)
        return x + output if self.shortcut else output


class Residual(Reconstructor):
    """A CNN that corrects the reported channel, seen as an image of beams and delays.

    The estimate is image + w × CNN(image), and `shortcut_weight` is w. "auto" sets it to the mean
    amplitude of what the report misses in training, and None leaves the CNN's output alone.
    `padding`, `channels` and `strides` are those of `Cnn`, and `oversampling` is the selector's.
    """

    capturable = True

    def __init__(
        self,
        system: System,
        oversampling: int = 4,
        padding: str = "circular",
        shortcut_weight: float | str | None = 0.05,
        channels: Sequence[int] = CHANNELS,
        strides: Sequence[Sequence[int]] = STRIDES,
    ) -> None:
        super().__init__()
        self.automatic = shortcut_weight == "auto"
        weight = 1.0
        if shortcut_weight is not None and not self.automatic:
            check_number("shortcut.w", shortcut_weight, positive=True)
            weight = float(shortcut_weight)
        self.basis = DftBasis(system, oversampling)
        network = Cnn(2 * system.antennas * system.subbands, padding, channels, strides)
        self.refine = WeightedShortcut(network, weight, shortcut_weight is not None)

    def fit(self, examples: Iterable[tuple[Evidence, Channel]]) -> FitLog:
        amplitudes = []
        for evidence, downlink in examples:
            image, rotation = self._image(evidence)
            target = self._target(downlink, image, rotation, evidence.coherent)
            amplitudes.append((target - image).abs().mean((1, 2)))
            if sum(map(len, amplitudes)) >= CALIBRATION_SAMPLES:
                break
        amplitude = float(torch.cat(amplitudes)[:CALIBRATION_SAMPLES].mean())
        if self.automatic:
            self.refine.weight.fill_(amplitude)
        return FitLog({}, f"the residual's mean amplitude is {amplitude:.4f}")

    def forward(self, evidence: Evidence) -> Estimate:
        image, rotation = self._image(evidence)
        return self.basis.inverse(self._refined(image)[:, None], rotation)

    def loss(self, evidence: Evidence, downlink: Channel) -> tuple[Tensor, Estimate]:
        image, rotation = self._image(evidence)
        refined = self._refined(image)
        error = power(refined - self._target(downlink, image, rotation, evidence.coherent))
        return error.mean(), self.basis.inverse(refined[:, None], rotation)

    def networks(self) -> dict[str, Network]:
        system = self.basis.system
        example = torch.randn(2, 2, system.antennas, system.subbands)
        return {"reconstructor": Network(self.refine, example)}

    def _refined(self, image: Image) -> Image:
        return torch.view_as_complex(self.refine(planes(image)).permute(0, 2, 3, 1).contiguous())

    def _image(self, evidence: Evidence) -> tuple[Image, Rotation]:
        ports, plain = evidence.selection.ports, super().forward(evidence)
        plain = plain.expand(-1, -1, -1, self.basis.system.subbands)
        rotation = ports.rotation if isinstance(ports, DftPorts) else ports.groups.new_zeros(1)
        return peak_normalized(self.basis.transform(plain, rotation)[:, 0]), rotation

    def _target(self, downlink: Channel, image: Image, rotation: Rotation, coherent: bool) -> Image:
        """The downlink in the report's own scale and phase, or there is nothing to learn."""
        downlink, reported = unit_power(downlink), self.basis.inverse(image[:, None], rotation)
        layer = wideband_layer(downlink) if coherent else subband_layers(downlink, 1)
        axes = (2, 3) if coherent else (2,)
        overlap = (layer.conj() * reported).sum(axes, keepdim=True)
        ours, theirs = (power(x).sum(axes, keepdim=True) for x in (layer, reported))
        # The scale that makes the report the target's projection. The floor bounds the loss of a
        # sample whose ports missed nearly all of it.
        scale = divide(theirs, torch.maximum(overlap.abs(), 0.5 * (ours * theirs).sqrt()))
        return self.basis.transform(layer * scale * phasor(overlap.angle()), rotation)[:, 0]
