"""The bit string that Rel-16 and Rel-17 share: TS 38.212 clause 6.3.2.1.2."""

from abc import abstractmethod
from typing import Any

import torch
from jaxtyping import Int
from torch import Tensor

from csilab.codebooks.nr.bits import Bits, Numbers, read, read_all, require, width, write
from csilab.codebooks.nr.coefficients import (
    AMPLITUDE_BITS,
    PHASE_BITS,
    TOP_AMPLITUDE,
    TOP_REFERENCE,
    Coefficients,
    Strongest,
    mark,
)
from csilab.codebooks.nr.standard import StandardCodebook
from csilab.phy.records import Report

Count = Int[Tensor, "sample 1"]
"""K_NZ: the non-zero coefficients of all layers."""


def coefficients_of(fields: Any) -> Coefficients:
    """The fields that the two releases code alike."""
    return Coefficients(fields.i17, fields.i23, fields.i24, fields.i25)


class EnhancedCodebook(StandardCodebook):
    """A codebook that sends a bitmap and the coefficients that it marks.

    A string is K_NZ − 1 from CSI part 1, then part 2: a header, and the coefficients in two groups
    (Tables 6.3.2.1.2-5A and -5B). K_NZ alone fixes the width of every field.
    """

    num_beams: int
    """2L or K1: the beams or ports of both halves."""

    num_taps: int
    """M: the delay taps of a layer."""

    max_nonzero: int
    """K0: the most coefficients in a layer. All layers together have at most twice as many."""

    @abstractmethod
    def _header_widths(self, count: Count) -> dict[str, Numbers]:
        """The widths of the numbers ahead of the coefficients, by field, in the order sent."""

    @abstractmethod
    def _fields(self, header: dict[str, Numbers], coefficients: Coefficients) -> Any:
        """The codebook's own record. A header with an index out of range is refused."""

    @abstractmethod
    def _strongest(self, i18: Numbers, bitmap: Tensor) -> Strongest:
        """Where i18 points."""

    @abstractmethod
    def _tap_priority(self, header: dict[str, Numbers]) -> Int[Tensor, "sample layer tap"]:
        """The tap's term in the priority of TS 38.214 clause 5.2.3. The lowest goes first."""

    def _sends_bitmap(self, count: Count) -> Tensor:
        return torch.ones_like(count, dtype=torch.bool)

    @property
    def places(self) -> int:
        """The bitmaps' total size."""
        return self.rank * self.num_taps * self.num_beams

    @property
    def max_count(self) -> int:
        """The largest K_NZ."""
        return min(min(self.rank, 2) * self.max_nonzero, self.places)

    def size(self, count: int) -> int:
        """The bits of a report with K_NZ = `count`, CSI part 1's count included."""
        return int(sum(self._field_bits(torch.tensor([[count]])).values()))

    def field_bits(self, fields: Any) -> dict[str, Int[Tensor, " sample"]]:
        """`count` is the field of CSI part 1."""
        return self._field_bits(fields.i17.flatten(1).sum(1, keepdim=True))

    def pack(self, report: Report) -> Bits:
        coefficients = coefficients_of(report.fields)
        strongest = self._strongest(report.fields.i18, coefficients.i17)
        self._check(coefficients, strongest)
        count = coefficients.i17.flatten(1).sum(1, keepdim=True)
        weaker = coefficients.i23.gather(2, 1 - self._half(strongest))
        named = report.fields._asdict() | {"count": count - 1, "i23": weaker}
        widths = self._widths(count)
        header = {name: named[name].reshape(len(count), -1) for name in widths}

        order = self._order(header)
        sent = self._sent_first(order, coefficients.i17, strongest)
        body = [
            coefficients.i24.flatten(1).gather(1, sent),
            coefficients.i25.flatten(1).gather(1, sent),
            coefficients.i17.flatten(1).gather(1, order),
        ]
        numbers = torch.cat([*header.values(), *body, *body], 1)
        return write(numbers, torch.cat([*widths.values(), self._body_widths(count)], 1))

    def unpack(self, bits: Bits) -> Report:
        count = 1 + read(bits, torch.full_like(bits.length[:, None], self._count_width))
        require((count >= self.rank) & (count <= self.max_count), "has a K_NZ out of range")
        widths = self._widths(count)
        numbers = read_all(bits, torch.cat([*widths.values(), self._body_widths(count)], 1))
        *head, body = numbers.split([*(w.shape[1] for w in widths.values()), 6 * self.places], 1)
        header = dict(zip(widths, head, strict=True))
        # Each number has a width in one group only, and reads as 0 in the other.
        amplitudes, phases, marks = body.unflatten(1, (2, 3, -1)).sum(1).unbind(1)

        def placed(values: Numbers, places: Numbers) -> Tensor:
            flat = torch.zeros_like(values).scatter_(1, places, values)
            return flat.unflatten(1, (self.rank, self.num_taps, self.num_beams))

        order = self._order(header)
        bitmap = placed(torch.where(self._sends_bitmap(count), marks, 1), order)
        require(bitmap.flatten(1).sum(1, keepdim=True) == count, "has a bitmap that belies K_NZ")
        strongest = self._strongest(header["i18"], bitmap)
        sent = self._sent_first(order, bitmap, strongest)
        stronger = self._half(strongest) == torch.arange(2, device=count.device)
        coefficients = Coefficients(
            bitmap,
            torch.where(stronger, TOP_REFERENCE, header["i23"][..., None]),
            placed(amplitudes, sent).masked_fill(mark(strongest, bitmap), TOP_AMPLITUDE),
            placed(phases, sent),
        )
        self._check(coefficients, strongest)
        return self.report(self._fields(header, coefficients))

    @property
    def _count_width(self) -> int:
        """Tables 6.3.2.1.2-8 and -9, with `rank` as the highest rank allowed."""
        return width(min(self.rank, 2) * self.max_nonzero)

    def _widths(self, count: Count) -> dict[str, Numbers]:
        return {"count": torch.full_like(count, self._count_width), **self._header_widths(count)}

    def _field_bits(self, count: Count) -> dict[str, Int[Tensor, " sample"]]:
        sent = count[:, 0] - self.rank
        return {
            **{name: widths.sum(1) for name, widths in self._widths(count).items()},
            "i24": AMPLITUDE_BITS * sent,
            "i25": PHASE_BITS * sent,
            "i17": self.places * self._sends_bitmap(count)[:, 0],
        }

    def _body_widths(self, count: Count) -> Numbers:
        """Amplitudes, phases and bitmap by priority, once for group 1 and again for group 2."""
        slot = torch.arange(self.places, device=count.device)
        sent, early = slot < count - self.rank, slot < (count + 1) // 2 - self.rank
        marked, early_marks = self._sends_bitmap(count), slot < self.places - count // 2
        groups = (early, marked & early_marks), (sent & ~early, marked & ~early_marks)
        return torch.cat(
            [w for x, marks in groups for w in (AMPLITUDE_BITS * x, PHASE_BITS * x, marks.long())],
            1,
        )

    def _order(self, header: dict[str, Numbers]) -> Numbers:
        """The places of the flattened bitmap by priority: tap, then beam, then layer."""
        taps = self._tap_priority(header)[..., None]
        beam = torch.arange(self.num_beams, device=taps.device)
        layer = torch.arange(self.rank, device=taps.device)[:, None, None]
        return ((taps * self.num_beams + beam) * self.rank + layer).flatten(1).argsort(stable=True)

    def _sent_first(self, order: Numbers, bitmap: Tensor, strongest: Strongest) -> Numbers:
        """`order`, with the places whose amplitude and phase are sent moved to the front."""
        unsent = ((bitmap == 0) | mark(strongest, bitmap)).flatten(1).gather(1, order)
        return order.gather(1, unsent.to(torch.uint8).argsort(stable=True))

    def _half(self, strongest: Strongest) -> Int[Tensor, "sample layer 1"]:
        return (strongest % self.num_beams // (self.num_beams // 2))[..., None]

    def _check(self, coefficients: Coefficients, strongest: Strongest) -> None:
        counts = coefficients.i17.sum((2, 3))
        allowed = (counts <= self.max_nonzero).all(1) & (counts.sum(1) <= self.max_count)
        require(allowed, f"has more coefficients than K0 = {self.max_nonzero} allows")
        marked = (coefficients.i17 * mark(strongest, coefficients.i17)).sum((2, 3))
        require(marked == 1, "has an i18 that points at no coefficient")
        require(coefficients.i23 > 0, "has the reserved reference amplitude 0")


def constant(count: Count, bits: int, repeats: int = 1) -> Numbers:
    """The widths of a field that does not depend on K_NZ."""
    return count.new_full((len(count), repeats), bits)
