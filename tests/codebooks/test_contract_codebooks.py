"""What every codebook owes the link."""

import pytest
import torch

from csilab.errors import InputError
from csilab.metrics.accuracy import nmse
from csilab.phy.air import Air
from csilab.phy.records import Measurement, Report
from csilab.phy.system import System

SYSTEMS = {
    "paper": System(),
    "odd": System(horizontal=6, subbands=13, ue_antennas=2),
    "standard_odd": System(horizontal=6, vertical=2, subbands=13, ue_antennas=2),
}
STANDARD = ("type1", "rel16", "rel17")


def same(first, second):
    return all(
        a is b or torch.equal(a, b) for a, b in zip(first.fields, second.fields, strict=True)
    )


@pytest.mark.parametrize("system", SYSTEMS.values(), ids=SYSTEMS)
def test_a_codebook_keeps_the_contract(make_link, uma, option, every_codebook, system):
    links, refusals = [], []
    small = {"bits": 3} if "bits" in option("codebook", every_codebook) else {}
    for selector in ("paired", "antennas"):
        try:
            links.append(make_link(system, selector, every_codebook, count=16, codebook_keys=small))
        except InputError as error:
            refusals.append(str(error))
    assert all("=" in refusal and "\n" not in refusal for refusal in refusals)
    # The standard has no array of 48 antennas.
    assert links or (every_codebook in STANDARD and system.antennas == 48), refusals
    for link in links:
        check(link, link.measure(Air(system).sound(uma(system, 6))), every_codebook == "ideal")


def check(link, measurement, unquantized):
    codebook, (channel, groups) = link.codebook, measurement
    report = codebook.encode(measurement)
    # Only the fields cross the air.
    coefficients, variance = codebook.decode(Report(report.fields, None), groups)
    assert coefficients.shape[:3] == (6, codebook.rank, link.num_ports)
    assert coefficients.shape[3] in (1, link.system.subbands)
    assert coefficients.dtype == torch.complex64 and coefficients.flatten(1).any(1).all()
    if variance is not None:
        assert variance.shape == coefficients.shape[:3] and (variance >= 0).all()

    alone = codebook.encode(Measurement(channel[4:5], groups[4:5]))
    assert nmse(coefficients[4:5], codebook.decode(alone, groups[4:5]).coefficients) < 1e-8
    silent = codebook.encode(Measurement(torch.zeros_like(channel), groups))
    assert codebook.decode(silent, groups).coefficients.isfinite().all()

    if unquantized:
        assert report.bits is None and codebook.max_bits is None
        return
    fields = [field for field in report.fields if field is not None]
    assert not any(field.is_floating_point() or field.is_complex() for field in fields)
    assert all(len(field) == 6 for field in (*fields, report.bits))
    assert report.bits.min() > 0 and report.bits.max() <= codebook.max_bits
    for scale in (2.0**-24, 2.0**10):
        assert same(report, codebook.encode(Measurement(scale * channel, groups)))

    if hasattr(codebook, "loss"):
        codebook.requires_grad_(True).loss(measurement).backward()
        for name, weight in codebook.named_parameters():
            assert weight.grad.isfinite().all() and weight.grad.any(), name
    if codebook.learns:
        saved = {name: tensor.clone() for name, tensor in codebook.state_dict().items()}
        for tensor in codebook.state_dict().values():
            tensor.zero_()
        assert not torch.equal(codebook.decode(report, groups).coefficients, coefficients)
        codebook.load_state_dict(saved)
        assert same(report, codebook.encode(measurement))
