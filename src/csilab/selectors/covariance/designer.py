"""From a covariance of the downlink to the ports that suit it."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from csilab.errors import InputError, check_choice, check_integer
from csilab.phy.air import Batch, first_samples
from csilab.phy.dft import DftBasis
from csilab.phy.drops import streams
from csilab.phy.linalg import subband_layers, unit_power
from csilab.phy.precoding import zero_forcing
from csilab.phy.records import PortRequest
from csilab.phy.selection import Selection
from csilab.phy.system import System
from csilab.selectors.covariance.dft_ports import dft_ports
from csilab.selectors.covariance.eigen_ports import eigen_ports
from csilab.selectors.covariance.model import Covariance
from csilab.selectors.covariance.reference_port import reference_ports

EXPOSURE_SAMPLES = 5_120


class PortDesigner(nn.Module):
    """Chooses ports for a covariance.

    Args:
        beamforming: "eigen", or "dft" for a base station that is limited to DFT ports.
        loading: How eigen-ports share the power: see `eigen_ports`.
        ue: The search that the ports are designed for: "coherent", "timed" or "eigenvector".
            The ports for "timed" also serve an eigenvector UE, and are those of hard conditions.
        weighting: Whether to favor the directions in which an error causes interference.
    """

    exposure: Tensor

    def __init__(
        self,
        system: System,
        oversampling: int = 4,
        beamforming: str = "eigen",
        loading: str = "spread",
        ue: str | None = None,
        weighting: bool = True,
    ) -> None:
        super().__init__()
        check_choice("selector.beamforming", beamforming, ("eigen", "dft"))
        check_choice("selector.loading", loading, ("spread", "diagonal", "none"))
        check_choice("selector.ue", ue, (None, "coherent", "timed", "eigenvector"))
        ue = ue or "coherent"
        if ue == "eigenvector" and beamforming == "dft":
            raise InputError("selector.ue=eigenvector needs selector.beamforming=eigen, not dft")
        self.system, self.beamforming, self.loading, self.ue = system, beamforming, loading, ue
        self.basis = DftBasis(system, oversampling)
        check_choice("selector.weighting", weighting, (True, False))
        self.weighting = weighting and system.users > 1
        self.register_buffer("exposure", torch.eye(system.elements, dtype=torch.complex64))

    def fit(self, batches: Iterable[Batch]) -> None:
        """Where zero-forcing precoders lie, over the first training drops."""
        system, total = self.system, torch.eye(self.system.elements).to(self.exposure)
        for batch in first_samples(batches, EXPOSURE_SAMPLES):
            drops = streams(subband_layers(unit_power(batch.downlink), 1), batch.drops)
            rows = zero_forcing(drops).mH.reshape(-1, system.elements).to(total.dtype)
            total += rows.T @ rows.conj()
        self.exposure.copy_(total / total.diagonal().real.mean())

    def check_count(self, count: int) -> None:
        if self.ue == "eigenvector":
            system = self.system
            most = system.polarizations * (system.elements * system.subbands - 1)
            check_integer("ports.count", count, 4, most)

    def forward(self, covariance: Covariance, request: PortRequest, shared: bool) -> Selection:
        """`shared` says that one covariance, and so one set of ports, serves the whole cell."""
        if self.weighting:
            covariance = covariance._replace(exposure=self.exposure)
        if self.beamforming == "dft":
            return dft_ports(covariance, self.basis, request, shared)
        if self.ue == "eigenvector":
            return reference_ports(covariance, request, shared)
        loading = "tilted" if self.ue == "timed" else self.loading
        return eigen_ports(covariance, request, loading, shared)
