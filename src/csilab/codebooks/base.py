"""The interface of a codebook."""

from abc import ABC, abstractmethod

from csilab.part import Part
from csilab.phy.records import Feedback, Groups, Measurement, Report


class Codebook(Part, ABC):
    """The UE's encoder and the base station's decoder.

    A constructor may ask for `system` and `num_ports`. `num_ports` is the number of beamformed
    ports, or None behind plain antennas. A codebook that learns defines
    `fit(train, validation) -> FitLog`, on two re-iterable collections of `Measurement`, or
    `loss(measurement)`.
    """

    rank: int = 1
    """Layers in a report."""

    equal_halves: bool = False
    """Whether the two groups must have the same number of ports, group 0 first."""

    coherent: bool = True
    """Whether a report keeps the gain and phase between subbands, so that NMSE has a meaning."""

    relative_error: float | None = None
    """Squared error over a coefficient's power, if every port is quantized, each on its own."""

    max_bits: int | None = None
    """The largest report that `encode` makes."""

    @abstractmethod
    def encode(self, measurement: Measurement) -> Report:
        """The UE's side."""

    @abstractmethod
    def decode(self, report: Report, groups: Groups) -> Feedback:
        """The base station's side."""
