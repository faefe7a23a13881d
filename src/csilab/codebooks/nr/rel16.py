"""Rel-16 enhanced Type II: TS 38.214 clause 5.2.2.2.5."""

import math
from typing import NamedTuple

import torch
from einops import rearrange
from jaxtyping import Complex, Int
from torch import Tensor

from csilab.codebooks.nr.bits import Numbers, require, width
from csilab.codebooks.nr.coefficients import REFERENCE_BITS, Coefficients, Strongest
from csilab.codebooks.nr.enhanced import Count, EnhancedCodebook, coefficients_of, constant
from csilab.codebooks.nr.rel16_search import Rel16Search
from csilab.codebooks.nr.standard import (
    TABLES,
    Precoder,
    beam_grid,
    check_band,
    check_panel,
    dft,
    oversampling,
)
from csilab.codebooks.nr.subsets import Subsets
from csilab.errors import InputError, check_choice, check_integer
from csilab.phy.linalg import energy, subband_layers, unit_norm
from csilab.phy.records import Channel, Layout, Report
from csilab.phy.system import System

CLAUSE = "TS 38.214 clause 5.2.2.2.5"
FREE_TAPS = 19
"""Up to this many subbands a UE may choose any taps. Above it, they must lie in a window."""


class Rel16Fields(NamedTuple):
    """The PMI, with i11 = (q1, q2). A field that is not reported is 0."""

    i11: Int[Tensor, "sample 2"]
    i12: Int[Tensor, " sample"]
    i15: Int[Tensor, " sample"]
    i16: Int[Tensor, "sample layer"]
    i17: Int[Tensor, "sample layer tap beam"]
    i18: Int[Tensor, "sample layer"]
    i23: Int[Tensor, "sample layer 2"]
    i24: Int[Tensor, "sample layer tap beam"]
    i25: Int[Tensor, "sample layer tap beam"]


class Rel16(EnhancedCodebook):
    """Up to K0 coefficients for each layer, on L orthogonal beams in each half and M delay taps.

    The report has N3 PMI subbands. `r` of them make one CQI subband, so M = ⌈p·N3/R⌉. On channels
    that are flat over each subband, N3 is `system.subbands`, and `r=None` takes 1 where the
    standard allows it for the band. With `on_blocks`, R = 2 halves each subband that can be a CQI
    subband, and `r=None` takes 2 where the combination allows it.

    `search` is "joint", the best that we have, or "plain", the textbook's: see `Rel16Search`.
    """

    searches = ("joint", "plain")

    bases: Tensor
    delays: Tensor

    def __init__(
        self,
        system: System,
        num_ports: int | None = None,
        param_combination: int = 6,
        rank: int = 1,
        r: int | None = None,
        any_band: bool = False,
        search: str = "joint",
        on_blocks: bool = False,
    ) -> None:
        check_panel("rel16", system, num_ports)
        check_integer("codebook.param_combination", param_combination, high=8)
        check_choice("codebook.search", search, self.searches)
        if (
            on_blocks
            and _has_cqi_subbands(system)
            and (r == 2 or (r is None and param_combination < 7))
        ):
            system, r = system.regridded(system.resource_blocks_per_subband // 2), r or 2
        super().__init__(system, num_ports, rank, 4)
        self.search, self.pmi_subbands = search, system.subbands
        self.oversampling = o1, o2 = oversampling(system)
        self.windowed = system.subbands > FREE_TAPS
        if r is None:
            self.r = check_band("Rel-16", system, [1, 2])
        else:
            check_integer("codebook.r", r, high=2)
            self.r = r
            with self.band_rules(any_band):
                check_band(f"Rel-16 with codebook.r={r}", system, [r])
        _check_combination(system, param_combination, rank, self.r)

        row = TABLES["rel16"][str(param_combination)]
        taps = [math.ceil(p * system.subbands / self.r) for p in row["p"]]
        self.num_beams, self.num_taps = 2 * row["beams"], taps[rank - 1]
        self.max_nonzero = math.ceil(row["beta"] * self.num_beams * taps[0])
        if 2 * self.max_nonzero < rank:
            raise InputError(
                f"codebook.rank={rank} needs more than the {2 * self.max_nonzero} coefficients of "
                f"codebook.param_combination={param_combination} with "
                f"system.subbands={system.subbands} ({CLAUSE})"
            )
        self.window = 2 * self.num_taps if self.windowed else system.subbands
        self.beam_sets = Subsets(system.elements, row["beams"])
        self.tap_sets = Subsets(self.window - 1, self.num_taps - 1)
        self.max_bits = self.size(self.max_count)
        self.cpu_block = 4000 // (rank * max(system.subbands, 4))

        # The standard numbers a basis's beams with n1 fastest, unlike the antennas.
        pattern = "(n1 q1) (n2 q2) element -> (q1 q2) (n2 n1) element"
        bases = rearrange(beam_grid(system, o1, o2), pattern, q1=o1, q2=o2)
        self.register_buffer("bases", bases, persistent=False)
        self.register_buffer("delays", dft(system.subbands), persistent=False)
        self.searcher = Rel16Search(
            bases, system.subbands, rank, row["beams"], self.num_taps, self.max_nonzero, self.window
        )

    def search_fields(self, channel: Channel) -> Rel16Fields:
        layers = unit_norm(subband_layers(channel, self.rank), 2).conj_physical()
        found = self.searcher.plain(layers) if self.search == "plain" else self.searcher(layers)
        i17, i23, i24, i25 = found.coefficients
        i18 = found.strongest
        if self.rank == 1:
            i18 = i17[:, :, 0].cumsum(-1).gather(2, i18[..., None])[..., 0] - 1
        o2 = self.oversampling[1]
        i11 = torch.stack([found.basis // o2, found.basis % o2], 1)
        i15 = found.first_tap % self.window
        wrapped = found.taps >= (self.window + found.first_tap)[:, None, None]
        slots = found.taps - wrapped * (self.subbands - self.window)
        i16 = self.tap_sets.index(slots[..., 1:] - 1)
        return Rel16Fields(
            i11, self.beam_sets.index(found.beams), i15, i16, i17, i18, i23, i24, i25
        )

    def precoder(self, report: Report) -> Precoder:
        fields = report.fields
        basis = fields.i11[:, 0] * self.oversampling[1] + fields.i11[:, 1]
        beams = self.bases[basis[:, None], self.beam_sets.members(fields.i12)]
        weights = unit_norm(self._weights(fields), -1) / math.sqrt(self.rank)
        columns = weights.reshape(len(beams), -1, beams.shape[1]) @ beams
        return columns.unflatten(1, (self.rank, self.subbands, 2)).flatten(3).permute(0, 2, 3, 1)

    def layout(self, report: Report) -> Layout:
        return Layout(report.fields.i11, energy(self._weights(report.fields), -1).sqrt().mT)

    def _weights(self, fields: Rel16Fields) -> Complex[Tensor, "sample layer subband beam"]:
        """Each beam's weight, before each subband is scaled."""
        return self.delays[self._taps(fields.i15, fields.i16)].mT @ coefficients_of(fields).values()

    def _taps(self, i15: Tensor, i16: Numbers) -> Int[Tensor, "sample layer tap"]:
        """n3. Slots past the window's positive side stand for taps below 0."""
        slots = torch.nn.functional.pad(self.tap_sets.members(i16) + 1, (1, 0))
        positive = torch.where(i15 > 0, i15, self.window)[:, None, None]
        return slots + (slots >= positive) * (self.subbands - self.window)

    def _header_widths(self, count: Count) -> dict[str, Numbers]:
        """Table 6.3.2.1.2-1A."""
        i18 = constant(count, width(self.num_beams), self.rank)
        if self.rank == 1:
            powers = 2 ** torch.arange(width(self.max_nonzero), device=count.device)
            i18 = (powers < count).sum(1, keepdim=True)
        return {
            "i11": torch.cat([constant(count, width(o)) for o in self.oversampling], 1),
            "i12": constant(count, width(self.beam_sets.choices)),
            "i18": i18,
            "i23": constant(count, REFERENCE_BITS, self.rank),
            "i15": constant(count, width(self.window) if self.windowed else 0),
            "i16": constant(count, width(self.tap_sets.choices), self.rank),
        }

    def _strongest(self, i18: Numbers, bitmap: Tensor) -> Strongest:
        beam = i18 if self.rank > 1 else (bitmap[:, :, 0].cumsum(-1) <= i18[..., None]).sum(-1)
        require(beam < self.num_beams, "has an i18 that points at no coefficient")
        return beam

    def _tap_priority(self, header: dict[str, Numbers]) -> Int[Tensor, "sample layer tap"]:
        taps = self._taps(header["i15"][:, 0], header["i16"])
        return torch.minimum(2 * taps, 2 * (self.subbands - taps) - 1)

    def _fields(self, header: dict[str, Numbers], coefficients: Coefficients) -> Rel16Fields:
        i12, i15 = header["i12"][:, 0], header["i15"][:, 0]
        require(i12 < self.beam_sets.choices, "has an i12 out of range")
        require(i15 < self.window, "has an i15 out of range")
        require(header["i16"] < self.tap_sets.choices, "has an i16 out of range")
        return Rel16Fields(
            header["i11"], i12, i15, header["i16"], i18=header["i18"], **coefficients._asdict()
        )


def _has_cqi_subbands(system: System) -> bool:
    return system.blocks <= TABLES["widest_part"].get(str(system.resource_blocks_per_subband), 0)


def _check_combination(system: System, number: int, rank: int, r: int) -> None:
    array = f"the {system.antennas} ports of system.horizontal={system.horizontal}"
    bars = {
        f"{array} system.vertical={system.vertical}": (number >= 3 and system.antennas == 4)
        or (number >= 7 and system.antennas < 32),
        f"codebook.rank={rank}": number >= 7 and rank > 2,
        "codebook.r=2, which is two PMI subbands in a CQI subband": number >= 7 and r == 2,
    }
    for setting, barred in bars.items():
        if barred:
            raise InputError(
                f"codebook.param_combination={number} is barred with {setting} ({CLAUSE})"
            )
