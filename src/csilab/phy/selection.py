"""The records that hold ports: a selector's choice, and a whole link's outcome."""

from collections.abc import Callable
from typing import NamedTuple

from jaxtyping import Bool, Complex, Float
from torch import Tensor

from csilab.phy.ports import PortChannel, Ports
from csilab.phy.records import ErrorCovariance, Estimate, Report


class Prior(NamedTuple):
    """What a selector expects of the downlink: its covariance R, at unit mean power.

    With the ports as the columns of B, `gram` is BᴴRB, the covariance of the port coefficients, and
    `lift(x)` is RBx. The rows of `beams()` are DFT beams, turned so that the user's strongest
    direction and polarization come first: a network then sees every user in the same pose.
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

    `estimate` is what is in use on each subband or block of the downlink, and `error` is its
    expected error, if the reconstructor gives one. `coherent` is the codebook's attribute.
    `port_channel` is free of noise, on subbands, and only for metrics. Where only some users get
    the selection's ports and the rest share plain antennas, `own_ports` says which.
    """

    selection: Selection
    report: Report
    estimate: Estimate
    coherent: bool
    port_channel: PortChannel
    error: ErrorCovariance | None = None
    own_ports: Bool[Tensor, " sample"] | None = None
