"""What the three codebooks have in common: the interface, the tables and the array."""

import math
import tomllib
from abc import abstractmethod
from importlib.resources import files
from typing import Any

import torch
from jaxtyping import Complex, Int
from torch import Tensor

from csilab.codebooks.base import Codebook
from csilab.codebooks.nr.bits import Bits
from csilab.errors import InputError, check_integer
from csilab.phy.linalg import phasor
from csilab.phy.records import Channel, Feedback, Groups, Measurement, Report
from csilab.phy.system import System

TABLES = tomllib.loads(files(__package__).joinpath("tables.toml").read_text(encoding="utf-8"))

MAX_CQI_SUBBANDS = 19
"""The most that Table 5.2.1.4-2 gives: 72 resource blocks in fours, off the grid at both ends."""

GPU_BLOCK = 2048

Precoder = Complex[Tensor, "sample subband port layer"]


class StandardCodebook(Codebook):
    """A codebook of TS 38.214 whose report is a bit string of TS 38.212. The rank is fixed."""

    equal_halves = True
    coherent = False

    cpu_block: int = 1024
    """Samples searched at once on a CPU, where the search is fastest while it fits the cache."""

    def __init__(self, system: System, num_ports: int, rank: int, max_rank: int) -> None:
        super().__init__()
        check_integer("codebook.rank", rank, high=max_rank)
        if rank > system.ue_antennas:
            raise InputError(
                f"codebook.rank={rank} is more than system.ue_antennas={system.ue_antennas} "
                "can receive"
            )
        self.rank, self.num_ports, self.subbands = rank, num_ports, system.subbands

    @abstractmethod
    def search_fields(self, channel: Channel) -> Any:
        """The UE's search: the index fields for each sample's port channel."""

    @abstractmethod
    def field_bits(self, fields: Any) -> dict[str, Int[Tensor, " sample"]]:
        """The bits that each field takes, summed over layers and subbands."""

    @abstractmethod
    def precoder(self, report: Report) -> Precoder:
        """The standard's W on each subband. Each column has the norm 1/√rank."""

    @abstractmethod
    def pack(self, report: Report) -> Bits:
        """The reports as bit strings, in the order of TS 38.212."""

    @abstractmethod
    def unpack(self, bits: Bits) -> Report:
        """The inverse of `pack`. A string that is no valid report is refused."""

    def report(self, fields: Any) -> Report:
        """The report that holds these index fields, with its size."""
        return Report(fields, torch.stack(list(self.field_bits(fields).values())).sum(0))

    @torch.no_grad()
    def encode(self, measurement: Measurement) -> Report:
        channel = measurement.channel
        expected = (self.num_ports, self.subbands)
        if channel.ndim != 4 or channel.shape[2:] != expected or channel.shape[1] < self.rank:
            raise InputError(
                f"a channel of shape {list(channel.shape)} does not fit a codebook for "
                f"[sample, ue_antenna of at least {self.rank}, {self.num_ports}, {self.subbands}]"
            )
        blocks = channel.to(torch.complex64).split(self.cpu_block if channel.is_cpu else GPU_BLOCK)
        found = [self.search_fields(block) for block in blocks]
        return self.report(type(found[0])(*map(torch.cat, zip(*found, strict=True))))

    def decode(self, report: Report, groups: Groups) -> Feedback:
        return Feedback(self.precoder(report).permute(0, 3, 2, 1).conj_physical())


def check_panel(name: str, system: System, num_ports: int | None) -> None:
    """Refuse all but plain, dual-polarized antennas."""
    if num_ports is not None:
        raise InputError(
            f"codebook={name} needs CSI-RS from each antenna, not {num_ports} beamformed ports: "
            "set selector=antennas"
        )
    if system.polarizations != 2:
        raise InputError(
            f"codebook={name} needs two polarizations, not "
            f"system.polarizations={system.polarizations} (TS 38.214 clause 5.2.2.2.1)"
        )


def oversampling(system: System) -> tuple[int, int]:
    """(O1, O2) for an array that Table 5.2.2.2.1-2 allows."""
    arrays = TABLES["oversampling"]
    if (key := f"{system.horizontal}x{system.vertical}") not in arrays:
        raise InputError(
            f"system.horizontal={system.horizontal} system.vertical={system.vertical} is none of "
            f"the arrays in TS 38.214 Table 5.2.2.2.1-2: {', '.join(arrays)}"
        )
    return tuple(arrays[key])


def check_subbands(subbands: int, most: int, what: str) -> None:
    """Refuse a band of more PMI subbands than a bandwidth part can have."""
    if subbands > most:
        raise InputError(
            f"system.subbands={subbands} is more than the {most} that {what} can report "
            "(TS 38.214 clause 5.2.1.4)"
        )


def dft(size: int, oversample: int = 1) -> Complex[Tensor, "frequency element"]:
    """exp(+j2π·frequency·element / (oversample·size)), the sign of both beams and taps."""
    points = size * oversample
    turns = torch.outer(torch.arange(points), torch.arange(size)) % points
    return phasor(turns.double() * (2 * math.pi / points)).to(torch.complex64)


def beam_grid(system: System, o1: int, o2: int) -> Complex[Tensor, "l m element"]:
    """The beams v_{l,m} of clause 5.2.2.2.1, at unit norm."""
    grid = torch.einsum("la,mb->lmab", dft(system.horizontal, o1), dft(system.vertical, o2))
    return grid.flatten(2) / math.sqrt(system.elements)
