"""Rel-17 further enhanced Type II port selection: TS 38.214 clause 5.2.2.2.7."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Complex, Int
from torch import Tensor

from csilab.codebooks.nr.bits import Numbers, require, width
from csilab.codebooks.nr.coefficients import (
    REFERENCE_BITS,
    Coefficients,
    Strongest,
    Values,
    largest,
    mark,
    quantize,
    select,
)
from csilab.codebooks.nr.distortion import INNER_LEVEL, port_variance, unexplained
from csilab.codebooks.nr.enhanced import Count, EnhancedCodebook, coefficients_of, constant
from csilab.codebooks.nr.standard import TABLES, Precoder, check_band, check_wideband, dft
from csilab.codebooks.nr.subsets import Subsets
from csilab.codebooks.search import REAL_SEARCHES, SEARCHES, retimed, subband_eigenvectors
from csilab.errors import InputError, check_choice, check_integer
from csilab.phy.linalg import leading_layers, power, unit_norm
from csilab.phy.records import Channel, Feedback, Groups, Report
from csilab.phy.system import System

PORT_COUNTS = (4, 8, 12, 16, 24, 32)
CLAUSE = "TS 38.214 clause 5.2.2.2.7"


class Rel17Fields(NamedTuple):
    """The PMI. A field that is not reported is 0, and an unreported bitmap is all ones."""

    i12: Int[Tensor, " sample"]
    i16: Int[Tensor, " sample"]
    i17: Int[Tensor, "sample layer tap port"]
    i18: Int[Tensor, "sample layer"]
    i23: Int[Tensor, "sample layer 2"]
    i24: Int[Tensor, "sample layer tap port"]
    i25: Int[Tensor, "sample layer tap port"]


class Rel17(EnhancedCodebook):
    """Up to K0 coefficients on K1 of the ports, the same in both halves, and on M = 1 or 2 taps.

    `window` is the standard's N, which limits the second tap when M = 2. `num_ports=None` takes
    the plain antennas as ports.
    """

    searches = REAL_SEARCHES

    delays: Tensor
    pairs: Tensor

    def __init__(
        self,
        system: System,
        num_ports: int | None = 32,
        param_combination: int = 4,
        rank: int = 1,
        search: str = "coherent",
        window: int = 4,
        any_band: bool = False,
    ) -> None:
        super().__init__(system, num_ports, rank, 4)
        check_integer("codebook.param_combination", param_combination, high=8)
        check_choice("codebook.search", search, SEARCHES)
        check_integer("codebook.window", window)
        check_choice("codebook.window", window, (2, 4))
        _check_configuration(system, num_ports, param_combination, rank)
        row = TABLES["rel17"][str(param_combination)]
        with self.band_rules(any_band):
            if row["taps"] == 1:
                check_wideband("Rel-17", system)
            else:
                setting = f"codebook.param_combination={param_combination}"
                check_band(f"Rel-17 with the two taps of {setting}", system, [1, 2])
        self.search, self.coherent = search, search == "coherent"
        self.num_taps, self.num_beams = row["taps"], round(row["alpha"] * self.csi_rs_ports)
        self.max_nonzero = math.ceil(row["beta"] * self.num_beams * self.num_taps)
        self.port_sets = Subsets(self.csi_rs_ports // 2, self.num_beams // 2)
        self.window = window if self.num_taps == 2 else 1
        self.unread = {"window": "this combination has one tap"} if self.num_taps == 1 else {}
        self.max_bits = self.size(self.max_count)
        self.relative_error = INNER_LEVEL if self.max_count == self.places else None
        # The most coefficients that, with their bitmap, take no more room than the full report.
        counts = range(rank, min(self.max_count, self.places - 1) + 1)
        self.sparse_count = max((n for n in counts if self.size(n) <= self.max_bits), default=None)

        offsets = range(1, min(self.window, system.subbands))
        pairs = [[0, offset] for offset in offsets] or [[0]]
        # Only the offset is reported, so a UE that keeps no common phase may also look back.
        self.forward_pairs, pairs = len(pairs), pairs + [[-offset, 0] for offset in offsets]
        self.register_buffer("pairs", torch.tensor(pairs) % system.subbands, persistent=False)
        self.register_buffer("delays", dft(system.subbands), persistent=False)

    def search_fields(self, channel: Channel) -> Rel17Fields:
        taps = self._taps(channel)
        pairs = self.pairs[: self.forward_pairs] if self.coherent else self.pairs
        # [sample, layer, pair of taps, tap, half, port]
        candidates = taps[:, :, pairs].unflatten(-1, (2, -1))
        energy, ports = power(candidates).sum((1, 3, 4)).topk(self.num_beams // 2)
        pair = energy.sum(-1).argmax(1)
        sample = torch.arange(len(pair), device=pair.device)
        ports = ports[sample, pair].sort().values
        values = candidates[sample, :, pair].take_along_dim(ports[:, None, None, None], -1)
        values = values.flatten(-2)

        strongest = power(values).flatten(2).argmax(2)
        i17, i23, i24, i25 = self._quantize(values, strongest)
        offset = (pairs[:, -1] - pairs[:, 0]) % self.subbands
        i16 = (offset[pair] - 1).clamp_min(0)
        return Rel17Fields(self.port_sets.index(ports), i16, i17, strongest, i23, i24, i25)

    def precoder(self, report: Report) -> Precoder:
        columns = unit_norm(self._columns(report.fields), 2) / math.sqrt(self.rank)
        return columns.expand(-1, -1, -1, self.subbands).permute(0, 3, 2, 1)

    def decode(self, report: Report, groups: Groups) -> Feedback:
        """conj(W) before its scaling: each layer's strongest coefficient is 1.

        The error variance is summed over the taps, and so holds on each subband.
        """
        fields = report.fields
        full = self.sparse_count if self.max_count == self.places else self.max_count
        selected, others = port_variance(coefficients_of(fields), self.max_nonzero, full)
        variance = others[:, None, None].repeat(1, self.rank, self.csi_rs_ports)
        variance.scatter_(2, self._ports(fields), selected)
        columns = self._columns(fields).conj_physical()
        if self.num_taps == 2 and not self.coherent:
            # That UE's taps have no origin. A port's own delay is the strongest coefficient's.
            origin = (fields.i16[:, None] + 1) * (fields.i18 // self.num_beams)
            columns = columns * self.delays[origin][:, :, None]
        return Feedback(columns, variance)

    def _taps(self, channel: Channel) -> Complex[Tensor, "sample layer tap port"]:
        """Each layer's precoder on the taps that the UE may choose, at unit norm."""
        looks_back = self.num_taps == 2 and not self.coherent
        delays = self.delays if looks_back else self.delays[:, : self.window]
        if self.search == "eigenvector":
            layers = (subband_eigenvectors(channel, self.rank) @ delays).mT.flatten(2)
        else:
            taps = ((channel if self.coherent else retimed(channel)) @ delays).mT
            layers = leading_layers(taps.flatten(2), self.rank)
        return unit_norm(layers, 2).conj_physical().unflatten(2, (-1, self.csi_rs_ports))

    def _quantize(self, values: Values, strongest: Strongest) -> Coefficients:
        powers = power(values)
        kept = select(powers, strongest, self.max_nonzero)
        if self.rank > 2 or self.max_count < self.places:
            return quantize(values, strongest, kept)
        # A full report has no bitmap, so leaving out only a few coefficients would make it longer.
        full = quantize(values, strongest, kept, prune=False)
        if self.sparse_count is None:
            return full
        scores = powers.masked_fill(mark(strongest, powers), math.inf).flatten(1)
        sparse = quantize(values, strongest, largest(scores, self.sparse_count).view_as(kept))
        better = unexplained(values, sparse.values()) < unexplained(values, full.values())
        chosen = (
            torch.where(better.reshape(-1, *[1] * (a.ndim - 1)), a, b)
            for a, b in zip(sparse, full, strict=True)
        )
        return Coefficients(*chosen)

    def _ports(self, fields: Rel17Fields) -> Int[Tensor, "sample layer beam"]:
        ports = self.port_sets.members(fields.i12)
        return torch.cat([ports, ports + self.csi_rs_ports // 2], 1)[:, None].expand(
            -1, self.rank, -1
        )

    def _columns(self, fields: Rel17Fields) -> Complex[Tensor, "sample layer port #subband"]:
        values = coefficients_of(fields).values()
        chosen = values[:, :, 0, :, None]
        if self.num_taps == 2:
            chosen = chosen + values[:, :, 1, :, None] * self.delays[fields.i16 + 1][:, None, None]
        columns = chosen.new_zeros(len(chosen), self.rank, self.csi_rs_ports, chosen.shape[-1])
        return columns.scatter_(2, self._ports(fields)[..., None].expand_as(chosen), chosen)

    def _header_widths(self, count: Count) -> dict[str, Numbers]:
        """Table 6.3.2.1.2-2B."""
        return {
            "i12": constant(count, width(self.port_sets.choices)),
            "i16": constant(count, width(max(self.window - 1, 1))),
            "i18": constant(count, width(self.num_beams * self.num_taps), self.rank),
            "i23": constant(count, REFERENCE_BITS, self.rank),
        }

    def _sends_bitmap(self, count: Count) -> Tensor:
        return (count < self.places) | (self.rank > 2)

    def _strongest(self, i18: Numbers, bitmap: Tensor) -> Strongest:
        return i18

    def _tap_priority(self, header: dict[str, Numbers]) -> Int[Tensor, "sample layer tap"]:
        taps = torch.arange(self.num_taps, device=header["i18"].device)
        return taps.expand(*header["i18"].shape, -1)

    def _fields(self, header: dict[str, Numbers], coefficients: Coefficients) -> Rel17Fields:
        i12, i16 = header["i12"][:, 0], header["i16"][:, 0]
        require(i12 < self.port_sets.choices, "has an i12 out of range")
        require(i16 < max(min(self.window, self.subbands) - 1, 1), "has an i16 out of range")
        return Rel17Fields(i12=i12, i16=i16, i18=header["i18"], **coefficients._asdict())


def _check_configuration(system: System, num_ports: int | None, number: int, rank: int) -> None:
    ports, source = num_ports, f"ports.count={num_ports}"
    if num_ports is None:
        ports = system.antennas
        source = (
            f"the {ports} antennas of system.horizontal={system.horizontal} "
            f"system.vertical={system.vertical} system.polarizations={system.polarizations}"
        )
    if ports not in PORT_COUNTS:
        counts = ", ".join(map(str, PORT_COUNTS))
        raise InputError(f"codebook=rel17 cannot take {source}: {CLAUSE} allows {counts} ports")
    row, setting = TABLES["rel17"][str(number)], f"codebook.param_combination={number}"
    if ports in row["barred"]:
        raise InputError(f"{setting} is barred with {source} ({CLAUSE})")
    if number == 5 and ports == 4 and rank > 2:
        raise InputError(f"{setting} is barred with {source} and codebook.rank={rank} ({CLAUSE})")
    if row["taps"] == 2 and system.subbands == 1:
        raise InputError(f"{setting} has two taps, which system.subbands=1 lacks ({CLAUSE})")
