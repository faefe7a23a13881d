"""Sizes, bit strings and precoders of the standard codebooks, against the clauses as written."""

import cmath
import contextlib
import itertools
import math

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from csilab.codebooks.nr.bits import Bits
from csilab.codebooks.nr.rel16 import Rel16
from csilab.codebooks.nr.rel17 import Rel17
from csilab.codebooks.nr.standard import TABLES
from csilab.codebooks.nr.subsets import Subsets
from csilab.codebooks.nr.type1 import Type1
from csilab.errors import InputError
from csilab.phy.records import Measurement
from csilab.phy.system import System

ARRAYS = [tuple(map(int, key.split("x"))) for key in TABLES["oversampling"]]


def system(horizontal=4, vertical=4, **changes):
    return System(horizontal, vertical, **{"ue_antennas": 4, "users": 1, **changes})


def band(subbands, blocks):
    return system(subbands=subbands, resource_blocks_per_subband=blocks)


def encode(codebook, seed=0, count=6):
    """Reports on channels from flat to very sparse, so that K_NZ varies, and on a zero channel."""
    generator = torch.Generator().manual_seed(seed)
    shape = (count, 4, codebook.csi_rs_ports, codebook.subbands)
    spread = torch.linspace(0, 4, count)[:, None, None, None]
    gains = (spread * torch.randn(count, 1, *shape[2:], generator=generator)).exp()
    channel = torch.fft.fft(gains * torch.randn(shape, generator=generator, dtype=torch.complex64))
    channel[-1] = 0
    return codebook.encode(Measurement(channel, None))


@st.composite
def codebooks(draw, kinds=(Type1, Rel16, Rel17)):
    kind, array = draw(st.sampled_from(kinds)), draw(st.sampled_from(ARRAYS))
    subbands = draw(st.integers(1, 18 if kind is Type1 else 36))
    settings = {"rank": draw(st.integers(1, 2 if kind is Type1 else 4))}
    if kind is Type1:
        settings["mode"] = draw(st.integers(1, 2))
    else:
        settings["param_combination"] = draw(st.integers(1, 8))
    if kind is Rel16:
        settings["r"] = draw(st.sampled_from([None, 2]))
    if kind is Rel17:
        settings["window"] = draw(st.sampled_from([2, 4][settings["param_combination"] < 5 :]))
        settings["search"] = draw(st.sampled_from(["coherent", "eigenvector"]))
    try:
        return kind(system(*array, subbands=subbands), None, **settings)
    except InputError:
        assume(False)


@settings(max_examples=200)
@given(codebooks(), st.integers(0, 1000))
def test_a_report_survives_its_bit_string_and_has_the_standard_norm(codebook, seed):
    report = encode(codebook, seed)
    strings = codebook.pack(report).strings()
    assert [len(string) for string in strings] == report.bits.tolist()
    assert report.bits.max() <= codebook.max_bits

    received = codebook.unpack(Bits.from_strings(strings))
    assert torch.equal(received.bits, report.bits)
    for ours, theirs in zip(report.fields, received.fields, strict=True):
        assert ours.dtype == torch.long
        assert torch.equal(ours, theirs)

    norms = codebook.precoder(report).norm(dim=2)
    assert norms.shape == (6, codebook.subbands, codebook.rank)
    torch.testing.assert_close(norms, torch.full_like(norms, codebook.rank**-0.5))


def lg(choices):
    return math.ceil(math.log2(choices))


def binary(number, width):
    assert 0 <= number < 2**width
    return format(number, f"0{width}b") if width else ""


def members(index, total, size):
    """The combinatorial index counts the sets from the last in lexicographic order."""
    sets = itertools.combinations(range(total), size)
    return list(next(itertools.islice(sets, math.comb(total, size) - 1 - index, None)))


def literal_taps(codebook, f, layer):
    n3, m = codebook.subbands, codebook.num_taps
    if n3 <= 19:
        return [0] + [n + 1 for n in members(f.i16[layer], n3 - 1, m - 1)]
    initial = f.i15 - 2 * m if f.i15 else 0
    slots = [n + 1 for n in members(f.i16[layer], 2 * m - 1, m - 1)]
    return [0] + [n if n <= initial + 2 * m - 1 else n + n3 - 2 * m for n in slots]


def literal_string(codebook, f):
    """Tables 6.3.2.1.2-1A, -2B, -5A and -5B of TS 38.212, for one report held in lists."""
    v, m, beams, n3 = codebook.rank, codebook.num_taps, codebook.num_beams, codebook.subbands
    places = list(itertools.product(range(v), range(m), range(beams)))
    count = sum(f.i17[layer][tap][i] for layer, tap, i in places)
    text = binary(count - 1, lg(codebook.max_nonzero * (1 if v == 1 else 2)))
    i12 = binary(f.i12, lg(math.comb(codebook.csi_rs_ports // 2, beams // 2)))
    if isinstance(codebook, Rel16):
        marked = [i for i in range(beams) if f.i17[0][0][i]]
        strongest = [(0, marked[f.i18[0]])] if v == 1 else [(0, i) for i in f.i18]
        taps = [literal_taps(codebook, f, layer) for layer in range(v)]
        rank_of = [[min(2 * n, 2 * (n3 - n) - 1) for n in row] for row in taps]
        text += binary(f.i11[0], 2) + binary(f.i11[1], lg(codebook.oversampling[1])) + i12
        text += "".join(binary(i, lg(count if v == 1 else beams)) for i in f.i18)
        tap_sets = math.comb(2 * m - 1 if n3 > 19 else n3 - 1, m - 1)
        late = binary(f.i15, lg(2 * m) if n3 > 19 else 0)
        late += "".join(binary(i, lg(tap_sets)) for i in f.i16)
    else:
        strongest, rank_of, late = [divmod(i, beams) for i in f.i18], [range(m)] * v, ""
        text += i12 + binary(f.i16, 2 if m == 2 and codebook.window == 4 else 0)
        text += "".join(binary(i, lg(beams * m)) for i in f.i18)
    for layer, (_, i) in enumerate(strongest):
        text += binary(f.i23[layer][(i // (beams // 2) + 1) % 2], 4)
    text += late

    places.sort(key=lambda p: beams * v * rank_of[p[0]][p[1]] + v * p[2] + p[0])
    sent = [(n, t, i) for n, t, i in places if f.i17[n][t][i] and (t, i) != strongest[n]]
    if isinstance(codebook, Rel17) and v <= 2 and count == len(places):
        places = []
    first, marks = max(0, math.ceil(count / 2) - v), v * m * beams - count // 2
    for group, bitmap in (sent[:first], places[:marks]), (sent[first:], places[marks:]):
        for field, width, where in (f.i24, 3, group), (f.i25, 4, group), (f.i17, 1, bitmap):
            text += "".join(binary(field[n][t][i], width) for n, t, i in where)
    return text


def as_lists(fields, sample):
    return type(fields)(*(field[sample].tolist() for field in fields))


@settings(max_examples=80)
@given(codebooks((Rel16, Rel17)), st.integers(0, 1000))
def test_the_bits_come_in_the_order_of_the_standard(codebook, seed):
    report = encode(codebook, seed)
    expected = [literal_string(codebook, as_lists(report.fields, s)) for s in range(6)]
    assert codebook.pack(report).strings() == expected


@pytest.mark.parametrize(("subbands", "rank"), [(13, 1), (27, 3)])
def test_the_rel16_precoder_is_that_of_table_5(subbands, rank):
    codebook = Rel16(system(4, 3, subbands=subbands), rank=rank)
    report = encode(codebook)
    f, expected = as_lists(report.fields, 0), torch.zeros(subbands, 24, rank, dtype=torch.cdouble)
    t, a, b = torch.arange(subbands)[:, None], torch.arange(12) // 3, torch.arange(12) % 3
    for layer, tap, i in itertools.product(range(rank), range(codebook.num_taps), range(8)):
        n2, n1 = divmod(members(f.i12, 12, 4)[i % 4], 4)
        turns = a * (4 * n1 + f.i11[0]) / 16 + b * (4 * n2 + f.i11[1]) / 12
        turns = turns + t * literal_taps(codebook, f, layer)[tap] % subbands / subbands
        amplitude = 2 ** ((f.i23[layer][i // 4] - 15) / 4 + (f.i24[layer][tap][i] - 7) / 2)
        value = f.i17[layer][tap][i] * cmath.rect(amplitude, f.i25[layer][tap][i] * math.pi / 8)
        expected[:, i // 4 * 12 :][:, :12, layer] += value * torch.exp(2j * math.pi * turns)
    expected /= expected.norm(dim=1, keepdim=True) * math.sqrt(rank)
    assert (codebook.precoder(report)[0] - expected).abs().max() < 1e-5


def test_type1_sends_the_even_subbands_first():
    codebook = Type1(system(4, 2, subbands=3), mode=2, rank=2)
    report = codebook.unpack(Bits.from_strings(["101" + "10" + "11" + "001" + "111" + "100"]))
    assert tuple(as_lists(report.fields, 0)) == (5, 2, 3, [1, 4, 7])


@pytest.mark.parametrize(
    ("rank", "matrices"),
    [
        (1, [[[1], [1]], [[1], [1j]], [[1], [-1]], [[1], [-1j]]]),
        (2, [[[1, 1], [1, -1]], [[1, 1], [1j, -1j]]]),
    ],
)
def test_two_ports_have_the_matrices_of_table_1(rank, matrices):
    codebook = Type1(system(1, 1, subbands=1), rank=rank)
    strings = [binary(index, 3 - rank) for index in range(len(matrices))]
    precoders = codebook.precoder(codebook.unpack(Bits.from_strings(strings)))[:, 0]
    torch.testing.assert_close(precoders, torch.tensor(matrices) / math.sqrt(2 * rank))


@pytest.mark.parametrize(("total", "size"), [(16, 4), (16, 12), (7, 0), (4, 4), (12, 6)])
def test_every_subset_has_its_own_index(total, size):
    subsets = Subsets(total, size)
    sets = torch.tensor(list(itertools.combinations(range(total), size)), dtype=torch.long).flip(0)
    assert subsets.index(sets).tolist() == list(range(subsets.choices))
    assert torch.equal(subsets.members(torch.arange(subsets.choices)), sets)


def pmi_bits(codebook):
    return codebook.max_bits - lg(codebook.max_nonzero)


@pytest.mark.parametrize(
    ("subbands", "sizes"),
    [
        (13, [62, 91, 111, 168, 225, 279, 243, 328]),
        (12, [49, 71, 87, 130, 173, 242, 187, 250]),
        (8, [34, 49, 61, 90, 119, 166, 129, 172]),
    ],
)
def test_rel16_payloads(subbands, sizes):
    made = [Rel16(system(subbands=subbands), None, number) for number in range(1, 9)]
    assert [pmi_bits(codebook) for codebook in made] == sizes
    if subbands == 13:
        assert [c.max_bits for c in made] == [64, 94, 114, 172, 230, 284, 248, 334]


def bands_of_the_standard(r):
    """Each run of equal PMI subbands in each bandwidth part of Table 5.2.1.4-2."""
    table = {range(24, 73): (4, 8), range(73, 145): (8, 16), range(145, 276): (16, 32)}
    return {
        (count, size // r)
        for widths, sizes in table.items()
        for width, size in itertools.product(widths, sizes)
        for count in range(1, width * r // size + 1)
    }


def built(kind, *arguments, **keys):
    with contextlib.suppress(InputError):
        return kind(*arguments, **keys)


@pytest.mark.parametrize("blocks", [1, 2, 3, 4, 6, 8, 16, 32, 64])
def test_a_codebook_takes_exactly_the_bands_of_the_standard(blocks):
    legal = {r: bands_of_the_standard(r) for r in (1, 2)}
    for count in (1, 2, 4, 8, 9, 17, 18, 19, 20, 34, 35, 36, 37, 68, 69):
        cell = system(2, 1, subbands=count, resource_blocks_per_subband=blocks)
        allowed = [r for r in legal if (count, blocks) in legal[r]]
        assert [r for r in legal if built(Rel16, cell, None, 2, r=r)] == allowed
        assert getattr(built(Rel16, cell, None, 2), "r", None) == min(allowed, default=None)
        assert bool(built(Type1, cell)) == (1 in allowed or count == 1)
        assert bool(built(Rel17, cell, 8, 5)) == (bool(allowed) and count > 1)
        assert bool(built(Rel17, cell, 8, 4)) == (count * blocks <= 275)


def test_subbands_of_two_blocks_get_the_report_of_r_2():
    # Against 8 subbands of 4 blocks, only the choice of 3 taps grows: from 7 places to 15.
    assert Rel16(band(16, 2)).max_bits == 170 + lg(math.comb(15, 3)) - lg(math.comb(7, 3)) == 173


def test_a_codebook_declares_the_ports_that_it_was_built_for():
    made = [Type1(system()), Rel16(system()), Rel17(system(), None), Rel17(system(), 16)]
    assert [codebook.num_ports for codebook in made] == [None, None, None, 16]


def test_rel17_and_type1_payloads():
    assert [pmi_bits(Rel17(system(), 32, n)) for n in range(1, 7)] == [121, 146, 202, 226, 162, 232]
    assert [pmi_bits(Rel17(system(), 32, n, window=2)) for n in (5, 6)] == [160, 230]
    assert Rel17(system()).max_bits == 231
    assert Rel17(system()).size(31) == 251 + 5
    assert [Type1(system(subbands=13), mode=m).max_bits for m in (1, 2)] == [8 + 26, 6 + 52]


@settings(max_examples=60)
@given(codebooks(), st.integers(0, 1000))
def test_a_damaged_string_is_refused_or_is_another_valid_report(codebook, seed):
    string = codebook.pack(encode(codebook, seed, 2)).strings()[0]
    for wrong, fault in (string[:-1], "too short"), (string + "0", "too long"):
        with pytest.raises(InputError, match=f"report 1 is {fault}"):
            codebook.unpack(Bits.from_strings([string, wrong]))
    for place in range(seed % 3, len(string), max(3, len(string) // 12)):
        flipped = string[:place] + "10"[int(string[place])] + string[place + 1 :]
        try:
            report = codebook.unpack(Bits.from_strings([flipped]))
        except InputError:
            continue
        assert codebook.pack(report).strings() == [flipped]
        assert codebook.precoder(report).isfinite().all()


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Type1(system(), 32), "selector=antennas"),
        (lambda: Rel16(system(), 32), "selector=antennas"),
        (lambda: Rel16(system(2, 4)), "system.horizontal=2 .*Table 5.2.2.2.1-2"),
        (lambda: Rel16(system(1, 1)), "Table 5.2.2.2.1-2"),
        (lambda: Type1(system(polarizations=1)), "system.polarizations=1"),
        (lambda: Type1(system(), rank=3), "codebook.rank=3"),
        (lambda: Type1(system(), mode=3), "codebook.mode=3"),
        (lambda: Type1(system(1, 1), mode=2), "codebook.mode=2"),
        (lambda: Type1(system(subbands=20)), "system.subbands=20 .*5.2.1.4"),
        (lambda: Rel16(System(), rank=2), "system.ue_antennas=1 .*codebook.rank=2"),
        (lambda: Rel16(system(), None, 9), "codebook.param_combination=9"),
        (lambda: Rel16(system(2, 1), None, 3), "=3 is barred with the 4 ports.*5.2.2.2.5"),
        (lambda: Rel16(system(4, 3), None, 7), "=7 is barred with the 24 ports.*5.2.2.2.5"),
        (lambda: Rel16(system(), None, 8, 3), "=8 is barred with codebook.rank=3"),
        (lambda: Rel16(system(), None, 7, r=2), "=7 is barred with codebook.r=2"),
        (lambda: Rel16(system(subbands=20), r=1), "codebook.r=1 .*system.subbands=20"),
        (lambda: Rel16(system(subbands=39)), "system.subbands=39"),
        (lambda: Rel16(system(subbands=4), None, 1, 3), "codebook.rank=3 needs more"),
        (lambda: Rel17(system(), 20), "ports.count=20.*5.2.2.2.7"),
        (lambda: Rel17(system(6, 4), None), "48 antennas"),
        (lambda: Rel17(system(), 12, 1), "=1 is barred with ports.count=12.*5.2.2.2.7"),
        (lambda: Rel17(system(), 4, 6), "=6 is barred with ports.count=4"),
        (lambda: Rel17(system(), 32, 7), "=7 is barred with ports.count=32"),
        (lambda: Rel17(system(), 4, 5, 3), "=5 is barred .*codebook.rank=3"),
        (lambda: Rel17(system(subbands=1), 32, 5), "system.subbands=1"),
        (lambda: Rel17(system(), search="best"), "codebook.search=best"),
        (lambda: Rel16(band(16, 2), None, 7), "=7 is barred with codebook.r=2"),
        (lambda: Rel16(band(8, 1)), "resource_blocks_per_subband=1: .*Table 5.2.1.4-2"),
        (lambda: Rel16(band(8, 3)), "36 subbands of 2 blocks, 36 subbands of 4 blocks, 34 sub"),
        (lambda: Rel16(band(19, 4), r=1), "at most 18 subbands of 4 blocks"),
        (lambda: Rel16(band(16, 2), r=1), "codebook.r=1 .*Table 5.2.1.4-2"),
        (lambda: Rel17(band(70, 4)), "275 resource blocks"),
        (lambda: Rel17(system(), window=3), "codebook.window=3"),
        (lambda: Bits.from_strings(["012"]), "only 0 and 1"),
        (lambda: Rel16(system()).encode(Measurement(torch.ones(1, 1, 32, 9), None)), "shape"),
    ],
)
def test_what_the_standard_bars_is_refused(build, words):
    with pytest.raises(InputError, match=words):
        build()
