"""The standard codebooks against reports and figures from an independent implementation."""

import json

import numpy as np
import pytest
import torch

from csilab.codebooks.nr.rel16 import Rel16, Rel16Fields
from csilab.codebooks.nr.rel17 import Rel17, Rel17Fields
from csilab.codebooks.nr.type1 import Type1, Type1Fields
from csilab.codebooks.type2 import Type2
from csilab.link import FeedbackLink
from csilab.metrics.rates import user_rates
from csilab.phy.air import Air
from csilab.phy.linalg import unit_power
from csilab.phy.records import Measurement, Pair
from csilab.phy.system import System
from csilab.selectors.classical import Paired

pytestmark = pytest.mark.reference

REL16_SGCS = [0.602, 0.704, 0.683, 0.764, 0.789, 0.853, 0.797, 0.812]
TYPE1_SGCS = 0.574


@pytest.fixture(scope="module")
def cases(shared):
    lines = (shared / "reference/pmi_cases.jsonl").read_text().splitlines()
    assert len(lines) == 74
    return [json.loads(line) for line in lines]


@pytest.fixture(scope="module")
def downlink(shared):
    return torch.from_numpy(np.load(shared / "reference/uma_pairs.npz")["downlink"])


def build(case):
    system = System(case["n1"], case["n2"], subbands=case["subbands"], ue_antennas=4, users=1)
    given, rank = dict(case["report"]), case["rank"]
    if case["codebook"] == "type1":
        codebook, record = Type1(system, None, case["mode"], rank), Type1Fields
    elif case["codebook"] == "rel16":
        codebook = Rel16(system, None, case["param_combination"], rank, case["r"])
        record, given["i11"] = Rel16Fields, [given["q1"], given["q2"]]
    else:
        codebook = Rel17(system, None, case["param_combination"], rank, window=case["window"])
        record = Rel17Fields
    fields = record(*(torch.tensor([given.get(name, 0)]) for name in record._fields))
    return codebook, codebook.report(fields)


@pytest.mark.parametrize("number", range(74))
def test_a_reference_report_has_its_precoder_and_its_bits(cases, number):
    case = cases[number]
    codebook, report = build(case)
    expected = torch.complex(*(torch.tensor(case[f"precoder_{part}"]) for part in ("real", "imag")))
    sizes = {name: int(bits) for name, bits in codebook.field_bits(report.fields).items()}
    count = sizes.pop("count", 0)
    assert {k: v for k, v in sizes.items() if v} == {k: v for k, v in case["bits"].items() if v}

    packed = codebook.pack(report)
    assert len(packed.strings()[0]) == count + sum(case["bits"].values())
    for received in report, codebook.unpack(packed):
        assert (codebook.precoder(received)[0] - expected).abs().max() < 1e-5


def overlap(codebook, downlink):
    report = codebook.encode(Measurement(downlink, None))
    estimate = codebook.decode(report, None).coefficients
    return torch.linalg.vecdot(estimate, downlink / downlink.norm(dim=2, keepdim=True), dim=2)


def test_the_rel16_search_beats_the_reference(downlink):
    codebooks = [Rel16(System(), param_combination=number) for number in range(1, 9)]
    ours = [float(overlap(codebook, downlink).abs().square().mean()) for codebook in codebooks]
    gains = np.subtract(ours, REL16_SGCS)
    assert gains.min() > 0
    assert gains.mean() > 0.005


def test_the_type1_search_is_no_worse_than_the_reference(downlink):
    assert overlap(Type1(System()), downlink).abs().square().mean() >= TYPE1_SGCS


def test_rel17_keeps_the_rate_of_the_papers_report(shared, downlink):
    system = System()
    uplink = torch.from_numpy(np.load(shared / "reference/uma_pairs.npz")["uplink"])
    air = Air(system)
    batch = air.sound(Pair(downlink, uplink))

    def rate(codebook):
        estimate = FeedbackLink(system, Paired(system), codebook)(batch).estimate
        rates = user_rates(unit_power(downlink), estimate, air.downlink_snr(downlink), batch.drops)
        return rates.sum(1).mean()

    assert rate(Rel17(system)) > 0.97 * rate(Type2(system))
