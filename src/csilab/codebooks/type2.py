"""The two-stage quantizer of Ma et al.: the paper's Type II, which is not the standard's."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Int
from torch import Tensor

from csilab.codebooks.base import Codebook
from csilab.codebooks.search import REAL_SEARCHES, check_search, port_coefficients
from csilab.errors import InputError, check_integer
from csilab.phy.linalg import divide, phasor, power
from csilab.phy.records import Feedback, Groups, Measurement, Report
from csilab.phy.system import System

WIDEBAND_STEP = 1 / 8
AMPLITUDE_STEP = 1 / 2
"""Both in octaves of amplitude."""


class Type2Fields(NamedTuple):
    weaker_group: Int[Tensor, " sample"]
    wideband: Int[Tensor, " sample"]
    amplitudes: Int[Tensor, "sample port"]
    phases: Int[Tensor, "sample port"]


def payload_bits(
    num_ports: int, wideband_bits: int = 5, amplitude_bits: int = 3, phase_bits: int = 4
) -> int:
    """The size of a report, which other codebooks match: 6 + 7P by default."""
    return wideband_bits + 1 + (amplitude_bits + phase_bits) * num_ports


def _level(power_ratio: Tensor, step: float, bits: int) -> Tensor:
    return (torch.log2(power_ratio) / (-2 * step)).round().clamp(0, 2**bits - 1).long()


class Type2(Codebook):
    """The paper's Type II report: an amplitude and a phase for each of the P = `num_ports` ports.

    The UE reduces each port to one coefficient by `search` (see `port_coefficients`), and divides
    by the strongest. One bit says which of the two groups of ports is weaker, and `wideband_bits`
    give that group's peak as 2^(−k/8). `amplitude_bits` give each amplitude, over its group's peak,
    as 2^(−k/2), and `phase_bits` give each phase on a uniform grid.

    >>> Type2(System(), num_ports=32).max_bits  # 1 + 5 + (3 + 4)·32
    230
    """

    capturable = True
    search: str

    def __init__(
        self,
        system: System,
        num_ports: int | None = 32,
        search: str = "coherent",
        wideband_bits: int = 5,
        amplitude_bits: int = 3,
        phase_bits: int = 4,
    ) -> None:
        super().__init__()
        check_search(search, num_ports)
        check_integer("codebook.wideband_bits", wideband_bits, high=8)
        check_integer("codebook.amplitude_bits", amplitude_bits, high=6)
        check_integer("codebook.phase_bits", phase_bits, high=16)
        if num_ports is None and system.subbands > 1:
            raise InputError(
                "codebook=type2 sends one coefficient for each beamformed port, so it does not go "
                "with selector=antennas: take type1, rel16, evcsinet or a beam codebook"
            )
        self.num_ports, self.search, self.coherent = num_ports, search, search == "coherent"
        self.searches = REAL_SEARCHES if num_ports else ()
        self.wideband_bits, self.amplitude_bits = wideband_bits, amplitude_bits
        self.phase_levels = 2**phase_bits
        self.widths = (wideband_bits, amplitude_bits, phase_bits)
        self.max_bits: int = payload_bits(num_ports or system.antennas, *self.widths)
        steps = (AMPLITUDE_STEP * math.log(2), 2 * math.pi / self.phase_levels)
        self.relative_error: float = sum(step**2 / 12 for step in steps)

    def encode(self, measurement: Measurement) -> Report:
        coefficients = port_coefficients(measurement.channel, self.search)[:, 0]
        peak, strongest = power(coefficients).max(1, keepdim=True)
        relative = divide(power(coefficients), peak)
        weaker_group = 1 - measurement.groups.gather(1, strongest)
        weaker = measurement.groups == weaker_group
        wideband = _level((relative * weaker).amax(1), WIDEBAND_STEP, self.wideband_bits)
        relative = relative / self._reference(weaker, wideband).square()
        turns = (coefficients.angle() - coefficients.gather(1, strongest).angle()) / (2 * math.pi)
        fields = Type2Fields(
            weaker_group[:, 0],
            wideband,
            _level(relative, AMPLITUDE_STEP, self.amplitude_bits),
            (turns * self.phase_levels).round().long() & (self.phase_levels - 1),
        )
        bits = payload_bits(coefficients.shape[1], *self.widths)
        return Report(fields, torch.full_like(wideband, bits))

    def decode(self, report: Report, groups: Groups) -> Feedback:
        weaker_group, wideband, amplitudes, phases = report.fields
        reference = self._reference(groups == weaker_group[:, None], wideband)
        amplitude = reference * torch.exp2(-AMPLITUDE_STEP * amplitudes)
        coefficients = amplitude * phasor(phases * (2 * math.pi / self.phase_levels))
        # The lowest level also stands for all below it. Over a uniform disc that error is 0.12.
        clipped = amplitudes == 2**self.amplitude_bits - 1
        variance = amplitude.square() * (self.relative_error + 0.12 * clipped)
        return Feedback(coefficients[:, None, :, None], variance[:, None])

    @staticmethod
    def _reference(weaker: Tensor, wideband: Tensor) -> Tensor:
        return torch.exp2(-WIDEBAND_STEP * wideband[:, None] * weaker)
