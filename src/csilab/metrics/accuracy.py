"""How close an estimate is to the downlink. Every function gives one value for each sample."""

from jaxtyping import Float
from torch import Tensor

from csilab.phy.linalg import divide, power, similarity, unit_norm, unit_power
from csilab.phy.ports import Ports
from csilab.phy.records import Channel, Estimate


def port_power(downlink: Channel, ports: Ports) -> Float[Tensor, " sample"] | None:
    """Share of the downlink's power on the selected ports: P_N, eq. (9) of Ma et al."""
    captured = ports.captured(unit_power(downlink))
    return None if captured is None else captured / downlink[0].numel()


def sgcs(layers: Estimate, estimate: Estimate) -> Float[Tensor, "sample layer"]:
    """|ĥᴴh|² / (‖ĥ‖²‖h‖²) for each layer, as a mean over subbands."""
    return similarity(layers, estimate).mean(-1)


def nmse(layer: Estimate, estimate: Estimate) -> Float[Tensor, " sample"]:
    """Error over power, after fitting the one complex scale that no report carries."""
    target, fitted = unit_norm(layer.flatten(1), 1), unit_norm(estimate.flatten(1), 1)
    return power(target - fitted * (target * fitted.conj()).sum(1, keepdim=True)).sum(1)


def normalized_gain(
    downlink: Channel, layer: Estimate, estimate: Estimate
) -> Float[Tensor, " sample"]:
    """‖Hw‖² over its maximum, which is the strongest `layer`'s power, as a mean over subbands."""
    gain = power((downlink * unit_norm(estimate, 2).conj()).sum(2)).sum(1)
    return divide(gain, power(layer[:, 0]).sum(1)).mean(-1)
