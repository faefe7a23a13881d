"""An autoencoder in the style of EVCsiNet: the baseline of Ma et al., Fig. 5."""

from typing import NamedTuple

import torch
from jaxtyping import Complex, Float, Int
from torch import Tensor, nn

from csilab.codebooks.base import Codebook
from csilab.codebooks.search import (
    REAL_SEARCHES,
    check_search,
    port_coefficients,
    subband_eigenvectors,
)
from csilab.codebooks.type2 import payload_bits
from csilab.errors import check_integer
from csilab.networks.mlp import ResidualMlp
from csilab.part import Network
from csilab.phy.linalg import phasor, similarity, unit_power
from csilab.phy.records import Feedback, Groups, Measurement, Report
from csilab.phy.system import System

Vectors = Complex[Tensor, "sample port #subband"]


class AutoencoderFields(NamedTuple):
    indices: Int[Tensor, "sample latent"]


class Encoder(nn.Module):
    """Real and imaginary parts to values from 0 to `levels` − 1, whose rounding is the report."""

    def __init__(self, network: ResidualMlp, levels: int) -> None:
        super().__init__()
        self.network, self.levels = network, levels

    def forward(self, x: Tensor) -> Tensor:
        return (self.levels * torch.sigmoid(self.network(x)) - 0.5).clamp(0, self.levels - 1)


class Decoder(nn.Module):
    """Indices from 0 to `levels` − 1 to real and imaginary parts."""

    def __init__(self, network: ResidualMlp, levels: int) -> None:
        super().__init__()
        self.network, self.levels = network, levels

    def forward(self, indices: Tensor) -> Tensor:
        return self.network(indices - (self.levels - 1) / 2)


class EvCsiNet(Codebook):
    """A learned report: a fully connected encoder, a uniform quantizer and a decoder.

    It codes the coefficients that `search` makes of `num_ports` ports or, behind plain antennas,
    every subband's eigenvector. `payload` is the report's size in bits, and None matches Type II's
    (at 32 ports, behind antennas). Each index has `bits` bits, 2 by default. Each network has
    `depth` blocks of `width` units. The loss is 1 − SGCS, and its gradient skips the quantizer.

    >>> EvCsiNet(System(), num_ports=16, payload=64).latents  # indices in a report
    32
    """

    capturable = True
    search: str

    def __init__(
        self,
        system: System,
        num_ports: int | None = 32,
        bits: int | None = None,
        payload: int | None = None,
        search: str = "coherent",
        width: int = 256,
        depth: int = 2,
    ) -> None:
        super().__init__()
        check_search(search, num_ports)
        check_integer("codebook.width", width)
        check_integer("codebook.depth", depth)
        bits = 2 if bits is None else bits
        check_integer("codebook.bits", bits, high=8)
        payload = payload_bits(num_ports or 32) if payload is None else payload
        check_integer("codebook.payload", payload, low=bits, high=2**14)
        self.num_ports, self.search = num_ports, search
        self.coherent = num_ports is not None and search == "coherent"
        self.searches = REAL_SEARCHES if num_ports else ()
        self.shape = (num_ports, 1) if num_ports else (system.antennas, system.subbands)
        self.latents, self.values = payload // bits, 2 * self.shape[0] * self.shape[1]
        self.max_bits: int = bits * self.latents
        self.encoder = Encoder(ResidualMlp(self.values, self.latents, width, depth), 2**bits)
        self.decoder = Decoder(ResidualMlp(self.latents, self.values, width, depth), 2**bits)

    def encode(self, measurement: Measurement) -> Report:
        indices = self._latents(self._vectors(measurement)).round().long()
        return Report(AutoencoderFields(indices), torch.full_like(indices[:, 0], self.max_bits))

    def decode(self, report: Report, groups: Groups) -> Feedback:
        return Feedback(self._decoded(report.fields.indices.float())[:, None])

    def loss(self, measurement: Measurement) -> Tensor:
        vectors = self._vectors(measurement)
        latents = self._latents(vectors)
        decoded = self._decoded(latents + (latents.round() - latents).detach())
        return 1 - similarity(decoded, vectors).mean()

    def networks(self) -> dict[str, Network]:
        return {
            "encoder": Network(self.encoder, torch.randn(2, self.values)),
            "decoder": Network(self.decoder, torch.randint(2, (2, self.latents)).float()),
        }

    def _vectors(self, measurement: Measurement) -> Vectors:
        if self.num_ports is None:
            return unit_power(subband_eigenvectors(measurement.channel)[:, 0])
        coefficients = port_coefficients(measurement.channel, self.search)[:, 0, :, None]
        # Selectors put their best port first, and a fixed phase there spares the code a dimension.
        return unit_power(coefficients * phasor(-coefficients[:, :1].angle()))

    def _latents(self, vectors: Vectors) -> Float[Tensor, "sample latent"]:
        return self.encoder(torch.view_as_real(vectors).flatten(1))

    def _decoded(self, indices: Float[Tensor, "sample latent"]) -> Vectors:
        return torch.view_as_complex(self.decoder(indices).unflatten(1, (*self.shape, 2)))
