"""The records through which the parts of a link talk."""

from typing import Any, NamedTuple

from jaxtyping import Complex, Float, Int
from torch import Tensor

Channel = Complex[Tensor, "sample ue_antenna antenna subband"]
"""The UE receives `h @ w`, so the matched precoder is `conj(h)`."""

Estimate = Complex[Tensor, "sample layer antenna subband"]
"""The base station's view of each layer, at any scale. For a precoder `w` it is `conj(w)`."""

ErrorCovariance = Complex[Tensor, "sample layer antenna antenna"]
"""The mean of eᴴe over the band, so that a precoder w leaks wᴴ·E·w.

The row e is the part of a true layer, at unit norm, that is orthogonal to its estimate.
"""

Groups = Int[Tensor, "sample port"]
"""Each port's polarization or half, 0 or 1: all that the UE knows of the basis."""


class Pair(NamedTuple):
    """Channels free of noise. Some sources have no uplink."""

    downlink: Channel
    uplink: Channel | None = None


class Uplink(NamedTuple):
    """What the base station hears, and the noise power per element that it assumes."""

    channel: Channel
    noise_power: Float[Tensor, " sample"]


class PortRequest(NamedTuple):
    """What a codebook asks of the selector.

    With `equal_halves`, the first half of the ports is group 0 and the second half group 1.
    `relative_error` is the quantizer's squared error over a coefficient's power, where it treats
    all ports alike. `pilot_noise` is the CSI-RS noise that the base station expects on one
    subband, over the downlink's mean power, if the cell's whole power went to one antenna.
    """

    count: int  # type: ignore[assignment]
    equal_halves: bool = False
    relative_error: float | None = None
    pilot_noise: Float[Tensor, " #sample"] | None = None


class Measurement(NamedTuple):
    """All that the UE sees, at any scale.

    Behind beamformed ports, the sum over subbands is each port's coefficient. Behind plain
    antennas, `channel` is the downlink itself.
    """

    channel: Complex[Tensor, "sample ue_antenna port subband"]
    groups: Groups


class Report(NamedTuple):
    """All that crosses from the UE.

    `fields` is the codebook's own NamedTuple of integer tensors, each with the sample axis first.
    Only the `ideal` codebook sends other numbers, and has no size.
    """

    fields: Any
    bits: Int[Tensor, " sample"] | None


class Layout(NamedTuple):
    """What a decoder needs to find a report's sparse coefficients in its precoder.

    `rotation` shifts its beams along each axis of the array, in quarters of a beam. `norms` are
    those by which the standard divides each subband.
    """

    rotation: Int[Tensor, "sample 2"]
    norms: Float[Tensor, "sample layer 1 subband"]


class Feedback(NamedTuple):
    """A decoded report, in the channel's convention: for a precoder `w`, `conj(w)`.

    The last axis of `coefficients` has length 1 where one value serves the band.
    `error_variance` is each coefficient's expected squared error, in the same scale.
    """

    coefficients: Complex[Tensor, "sample layer port #subband"]
    error_variance: Float[Tensor, "sample layer port"] | None = None


Record = dict[str, float]
"""One point of a stage's curves."""


class FitLog(NamedTuple):
    """What a `fit` has to tell: curves with one value for each iteration, and one sentence."""

    curves: dict[str, list[float]]
    summary: str = ""
