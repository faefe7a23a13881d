"""Type I single panel at ranks 1 and 2: TS 38.214 clause 5.2.2.2.1."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Int
from torch import Tensor

from csilab.codebooks.nr.bits import Bits, Numbers, read_all, require, width, write
from csilab.codebooks.nr.standard import (
    TABLES,
    Precoder,
    StandardCodebook,
    beam_grid,
    check_band,
    check_panel,
    check_wideband,
    oversampling,
)
from csilab.errors import InputError, check_choice, check_integer
from csilab.phy.linalg import power, subband_layers, unit_norm
from csilab.phy.records import Channel, Report
from csilab.phy.system import System


class Type1Fields(NamedTuple):
    """The PMI. A field that is not reported is 0. With two ports, i2 is the codebook index."""

    i11: Int[Tensor, " sample"]
    i12: Int[Tensor, " sample"]
    i13: Int[Tensor, " sample"]
    i2: Int[Tensor, "sample subband"]


class Type1(StandardCodebook):
    """One beam for each layer, and on each subband the phase φ between the polarizations.

    The layers are [v; φ·v] and [v'; −φ·v']. In mode 2 each subband also picks one of four
    neighboring beams. The search tries every PMI, for the highest SGCS summed over layers or, with
    `objective="rate"`, for the highest single-user rate at 0 dB per element on each subband.
    """

    cpu_block = 32

    beams: Tensor
    choices: Tensor
    phases: Tensor
    subband_order: Tensor

    def __init__(
        self,
        system: System,
        num_ports: int | None = None,
        mode: int = 1,
        rank: int = 1,
        objective: str = "sgcs",
        any_band: bool = False,
    ) -> None:
        check_panel("type1", system, num_ports)
        super().__init__(system, num_ports, rank, 2)
        check_integer("codebook.mode", mode, high=2)
        check_choice("codebook.objective", objective, ("sgcs", "rate"))
        self.objective = objective
        with self.band_rules(any_band):
            if system.subbands == 1:
                check_wideband("Type I", system)
            else:
                check_band("Type I", system, [1])
        if system.elements == 1 and mode == 2:
            raise InputError("codebook.mode=2 needs 4 ports or more (TS 38.214 Table 5.2.2.2.1-1)")
        o1, o2 = (1, 1) if system.elements == 1 else oversampling(system)
        choices = _beam_choices(system, o1, o2, mode, rank)
        phases = torch.tensor([1, 1j, -1, -1j])[: 4 // rank]
        # Table 6.3.1.1.2-1 of TS 38.212.
        self.widths = [*map(width, choices.shape[:3]), width(choices.shape[3] * len(phases))]
        self.max_bits = sum(self.widths[:3]) + system.subbands * self.widths[3]

        even_then_odd = (torch.arange(system.subbands) % 2).argsort(stable=True)
        self.register_buffer("beams", beam_grid(system, o1, o2).flatten(0, 1), persistent=False)
        self.register_buffer("choices", choices, persistent=False)
        self.register_buffer("phases", phases, persistent=False)
        self.register_buffer("subband_order", even_then_odd, persistent=False)

    def search_fields(self, channel: Channel) -> Type1Fields:
        by_rate = self.objective == "rate"
        if by_rate:
            rows = unit_norm(channel.flatten(1, 2), 1).view(channel.shape)
        else:
            rows = unit_norm(subband_layers(channel, self.rank), 2)
        # [row, half, beam, subband · sample]: with the samples last, picking beams copies rows.
        gains = self.beams @ rows.permute(1, 2, 3, 0).flatten(2).unflatten(1, (2, -1))
        # [phase, i11 · i12 · i13, group, subband, sample]
        scores = (self._rates if by_rate else self._similarities)(gains)
        scores = scores.unflatten(3, (self.subbands, -1))
        best = scores.amax((0, 2)).sum(1).argmax(0)
        sample = torch.arange(len(best), device=best.device)
        i2 = scores[:, best, :, :, sample].permute(0, 3, 2, 1).flatten(2).argmax(2)
        _, vertical, offsets = self.choices.shape[:3]
        return Type1Fields(
            best // offsets // vertical, best // offsets % vertical, best % offsets, i2
        )

    def _similarities(self, gains: Tensor) -> Tensor:
        """Σ |a + φb|² / 2 over layers, from |a|² + |b|² + 2·Re(conj(φ)·a·conj(b))."""
        level, cross = power(gains).sum(1) / 2, gains[:, 0] * gains[:, 1].conj()
        real, imag = cross.real, cross.imag
        each = torch.stack([level + real, level + imag, level - real, level - imag], 1)
        choices = self.choices.flatten(0, 2)
        if self.rank == 1:
            return each[0][:, choices[..., 0]]
        return each[0, :2][:, choices[..., 0]] + each[1, 2:][:, choices[..., 1]]

    def _rates(self, gains: Tensor) -> Tensor:
        """log det(I + (HW)ᴴHW), for H at unit mean power on each subband."""
        gains = gains * math.sqrt(len(gains) * self.csi_rs_ports / (2 * self.rank))
        turned = self._cophasing(self.phases).T[..., None, None] * gains[:, 1, None, None]
        received = gains[:, 0, None, None] + turned
        own, choices = 1 + power(received).sum(0), self.choices.flatten(0, 2)
        if self.rank == 1:
            return own[0].log()[:, choices[..., 0]]
        first, second = choices.unbind(-1)
        mixed = received.new_zeros(len(self.phases), *first.shape, gains.shape[-1])
        for antenna in received:
            mixed.addcmul_(antenna[0][:, first], antenna[1].conj_physical()[:, second])
        rates = (own[0][:, first] * own[1][:, second] - power(mixed)).log()
        # PMIs that span one space have one rate. The one with the strongest first layer wins.
        return rates.add_(own[0].log()[:, first], alpha=1e-3)

    def precoder(self, report: Report) -> Precoder:
        i11, i12, i13, i2 = report.fields
        group, phase = i2 // len(self.phases), i2 % len(self.phases)
        vectors = self.beams[self.choices[i11[:, None], i12[:, None], i13[:, None], group]]
        cophased = vectors * self._cophasing(self.phases[phase])[..., None]
        return torch.cat([vectors, cophased], -1).mT / math.sqrt(2 * self.rank)

    def field_bits(self, fields: Type1Fields) -> dict[str, Int[Tensor, " sample"]]:
        sizes = [*self.widths[:3], self.subbands * self.widths[3]]
        named = zip(Type1Fields._fields, sizes, strict=True)
        return {name: torch.full_like(fields.i11, size) for name, size in named}

    def pack(self, report: Report) -> Bits:
        """i11, i12 and i13, then i2 of the even subbands and of the odd (Table 6.3.2.1.2-5)."""
        *wideband, i2 = report.fields
        numbers = torch.cat([torch.stack(wideband, 1), i2[:, self.subband_order]], 1)
        return write(numbers, self._serial_widths(i2))

    def unpack(self, bits: Bits) -> Report:
        numbers = read_all(bits, self._serial_widths(bits.length))
        i11, i12, i13 = numbers[:, :3].unbind(1)
        require(i11 < self.choices.shape[0], "has an i11 out of range")
        require(i12 < self.choices.shape[1], "has an i12 out of range")
        i2 = numbers[:, 3:][:, self.subband_order.argsort()]
        return self.report(Type1Fields(i11, i12, i13, i2))

    def _cophasing(self, phases: Tensor) -> Tensor:
        """φ for the first layer and −φ for the second, along a new last axis."""
        return torch.stack([phases, -phases][: self.rank], -1)

    def _serial_widths(self, like: Tensor) -> Numbers:
        widths = self.widths[:3] + self.widths[3:] * self.subbands
        return like.new_tensor(widths).expand(len(like), -1)


def _beam_choices(
    system: System, o1: int, o2: int, mode: int, rank: int
) -> Int[Tensor, "i11 i12 i13 group layer"]:
    """Each PMI's beams, as N2·O2·l + m: Tables 5.2.2.2.1-3, -5 and -6."""
    n1, n2 = system.horizontal, system.vertical
    offsets = [[0, 0]]
    if rank == 2 and n1 > 1:
        shape = ("pair" if n1 == 2 else "row") if n2 == 1 else ("square" if n1 == n2 else "wide")
        offsets = TABLES["type1_offsets"][shape]
    groups = [[0, 0]]
    if mode == 2:
        groups = [[0, 0], [1, 0], [0, 1], [1, 1]] if n2 > 1 else [[0, 0], [1, 0], [2, 0], [3, 0]]
    wideband = torch.meshgrid(
        torch.arange(0, n1 * o1, mode), torch.arange(0, n2 * o2, mode), indexing="ij"
    )
    layers = (torch.tensor(offsets) * torch.tensor([o1, o2]))[:, None] * torch.arange(rank)[:, None]
    beams = torch.stack(wideband, -1)[:, :, None, None, None]
    beams = beams + torch.tensor(groups)[:, None] + layers[:, None]
    return beams[..., 0] % (n1 * o1) * (n2 * o2) + beams[..., 1] % (n2 * o2)
