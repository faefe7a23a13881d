"""What all beam codebooks share: the receiver sends the index of its best beam."""

from typing import NamedTuple

from einops import rearrange
from jaxtyping import Int
from torch import Tensor

from csilab.codebooks.base import Codebook
from csilab.errors import InputError, check_integer
from csilab.kernels.nearest import Vectors, Words, largest_gain
from csilab.phy.linalg import unit_norm
from csilab.phy.records import Channel, Feedback, Groups, Measurement, Report
from csilab.phy.system import System

DEFAULT_BITS = 6
MAX_BITS = 14


class BeamIndices(NamedTuple):
    beam: Int[Tensor, "sample subband"]


def matched_rows(channel: Channel) -> Vectors:
    """conj(H) at unit norm for each sample and subband, so that ‖Hw‖² is Σ_r |x_rᴴ w|²."""
    rows = unit_norm(rearrange(channel, "s ue antenna m -> (s m) (ue antenna)"), 1)
    return rows.conj_physical().unflatten(1, channel.shape[1:3])


class BeamCodebook(Codebook):
    """A table of 2^`bits` unit-norm precoders c, which are called beams.

    For each subband the UE reports the beam with the largest ‖Hc‖²: eq. (2) of the clustering
    paper. A subclass registers the table as the buffer `codewords`, `[beam, antenna]`.
    """

    coherent = False
    codewords: Words

    def __init__(
        self, system: System, num_ports: int | None, bits: int | None, limit: int = MAX_BITS
    ) -> None:
        super().__init__()
        if num_ports is not None:
            raise InputError(
                f"codebook={type(self).__name__.lower()} quantizes the antennas' channel, not "
                f"{num_ports} beamformed ports: use selector=antennas"
            )
        if system.antennas < 2:
            raise InputError("system.horizontal=1 leaves one antenna, and a beam needs two or more")
        self.system, self.num_ports = system, None
        self.bits = DEFAULT_BITS if bits is None else bits
        check_integer("codebook.bits", self.bits, high=limit)
        self.max_bits = self.bits * system.subbands

    def encode(self, measurement: Measurement) -> Report:
        samples, _, _, subbands = measurement.channel.shape
        beam = largest_gain(matched_rows(measurement.channel), self.codewords)[1]
        beam = beam.reshape(samples, subbands)
        return Report(BeamIndices(beam), beam.new_full((samples,), self.bits * subbands))

    def decode(self, report: Report, groups: Groups) -> Feedback:
        precoders = self.codewords[report.fields.beam]
        return Feedback(precoders.mH[:, None].resolve_conj())

    def arrays(self) -> dict[str, Tensor]:
        """`codewords[beam, antenna]`: each row is a precoder w, and the UE receives `h @ w`."""
        return {"codewords": self.codewords}
