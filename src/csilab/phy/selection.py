"""The records that hold ports: a selector's choice, and a whole link's outcome."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from jaxtyping import Complex, Float, Int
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


class Pilots(NamedTuple):
    """The ports of several links, and the link that each user has."""

    ports: Sequence[Ports]
    chosen: Int[Tensor, " sample"]

    def own(self) -> Int[Tensor, " sample"]:
        """The ports that are sent for each user alone."""
        counts = [0 if each.shared else each.count for each in self.ports]
        return self.chosen.new_tensor(counts)[self.chosen]

    def sent(self, drops: Int[Tensor, "drop user"]) -> Int[Tensor, " drop"]:
        """Each user's own ports, and once each set of shared ones that a user has."""
        total = self.own()[drops].sum(1)
        for place, each in enumerate(self.ports):
            total = total + each.shared * each.count * (self.chosen[drops] == place).any(1)
        return total


class Outcome(NamedTuple):
    """One pass through a link.

    `estimate` is what is in use on each subband or block of the downlink, and `error` is its
    expected error, if the reconstructor gives one. `coherent` is the codebook's attribute.
    `port_channel` is free of noise, on subbands, and only for metrics. Where users get the ports
    of different links, `pilots` says which.
    """

    selection: Selection
    report: Report
    estimate: Estimate
    coherent: bool
    port_channel: PortChannel
    error: ErrorCovariance | None = None
    pilots: Pilots | None = None
