"""Feedback with no quantizer."""

from typing import NamedTuple

import torch
from jaxtyping import Complex
from torch import Tensor

from csilab.codebooks.base import Codebook
from csilab.codebooks.search import REAL_SEARCHES, check_search, port_coefficients
from csilab.phy.linalg import subband_layers
from csilab.phy.records import Feedback, Groups, Measurement, Report


class IdealFields(NamedTuple):
    coefficients: Complex[Tensor, "sample layer port #subband"]


class Ideal(Codebook):
    """Each port's exact coefficient or, behind plain antennas, each subband's eigen-beam."""

    capturable = True
    search: str
    relative_error = 0.0

    def __init__(self, num_ports: int | None = 32, search: str = "coherent") -> None:
        super().__init__()
        check_search(search, num_ports)
        self.num_ports, self.search = num_ports, search
        self.coherent = num_ports is not None and search == "coherent"
        self.searches = REAL_SEARCHES if num_ports else ()

    def encode(self, measurement: Measurement) -> Report:
        if self.num_ports is not None:
            coefficients = port_coefficients(measurement.channel, self.search)[..., None]
        else:
            coefficients = subband_layers(measurement.channel, 1)
        return Report(IdealFields(coefficients), None)

    def decode(self, report: Report, groups: Groups) -> Feedback:
        coefficients = report.fields.coefficients
        return Feedback(coefficients, torch.zeros_like(coefficients[..., 0].real))
