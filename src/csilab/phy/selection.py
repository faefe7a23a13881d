"""The records that hold ports: a selector's choice, and a whole link's outcome."""

from collections.abc import Callable
from typing import NamedTuple

from jaxtyping import Complex, Float
from torch import Tensor

from csilab.phy.ports import PortChannel, Ports
from csilab.phy.records import Estimate, Report


class Prior(NamedTuple):
    """A covariance R of the downlink at unit mean power, as the ports B see it.

    `gram` is BᴴRB, the covariance of the port coefficients, and `lift(x)` is RBx.
    `beams()` is a unitary transform of the antennas that makes users look alike, as rows.
    `noise` is the variance that noisy CSI-RS is expected to add to each coefficient.
    """

    gram: Complex[Tensor, "#sample port port"]
    lift: Callable[[Complex[Tensor, "sample layer port"]], Estimate]
    beams: Callable[[], Complex[Tensor, "#sample beam antenna"]]
    noise: Float[Tensor, " #sample"] | None = None


class Selection(NamedTuple):
    """The ports and, if the selector has one, a prior covariance."""

    ports: Ports
    prior: Prior | None = None


class Outcome(NamedTuple):
    """One pass through a link.

    `coherent` is the codebook's attribute. `port_channel` is free of noise, and only for metrics.
    """

    selection: Selection
    report: Report
    estimate: Estimate
    coherent: bool
    port_channel: PortChannel
