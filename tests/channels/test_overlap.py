import functools
import math

import numpy as np
import pytest
import scipy.io
import torch
from hypothesis import given
from hypothesis import strategies as st

from csilab.channels.base import Chosen
from csilab.channels.cdl import ClusteredDelayLine
from csilab.channels.deepmimo import DeepMimo
from csilab.channels.overlap import among, fingerprints, from_version_1, originals
from csilab.channels.rays import RayModel
from csilab.channels.urban import UrbanMacro, UrbanMicro
from csilab.phy.records import Pair
from csilab.phy.system import System

SOURCES = {
    "uma": UrbanMacro(System()),
    "umi": UrbanMicro(System(ue_antennas=2)),
    "cdl_d": ClusteredDelayLine(System(), "D"),
    "cdl_e": ClusteredDelayLine(System(), "E"),
    "rays": RayModel(System(8, 1, 1, 1)),
}
KNOWN, COUNT = 640, 768


@functools.cache
def channels(name, count=COUNT):
    return SOURCES[name].sample(count).downlink


def prints(downlink):
    return fingerprints(Chosen(lambda rows: Pair(downlink[rows]), np.arange(len(downlink))))


def cast(downlink, dtype):
    return torch.view_as_complex(torch.view_as_real(downlink).to(dtype).float())


def rounded(downlink, levels):
    parts = torch.view_as_real(downlink)
    peaks = parts.abs().amax((1, 2, 3, 4), keepdim=True)
    return torch.view_as_complex((levels * parts / peaks).round() / levels)


def disguised(downlink):
    """With a complex factor on each subband of each sample, and the UE's antennas reversed."""
    shape, generator = (len(downlink), 1, 1, downlink.shape[3]), torch.Generator().manual_seed(0)
    return (1e3 * torch.randn(shape, dtype=downlink.dtype, generator=generator) * downlink).flip(1)


COPIES = {
    "rescaled": lambda x: x,
    "float16": lambda x: cast(rounded(x, 1e6), torch.float16),
    "bfloat16": lambda x: cast(x, torch.bfloat16),
    "three digits": lambda x: rounded(x, 1000),
    "8 bits": lambda x: rounded(x, 127),
}


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("copy", COPIES.values(), ids=COPIES)
def test_copies_are_found_and_new_samples_are_not(name, copy):
    found = among(prints(disguised(copy(channels(name)))), prints(channels(name)[:KNOWN]))
    # Narrowband rays are so alike that an 8-bit copy can have a rival.
    assert (found != (np.arange(COUNT) < KNOWN)).sum() <= (3 if name == "rays" else 0)


@given(st.integers(0, 99), st.complex_numbers(min_magnitude=1e-6, max_magnitude=1e9))
def test_a_lone_copy_joins_its_original(row, factor):
    uma = channels("uma")[:100]
    found = originals(prints(torch.cat([uma, factor * rounded(uma[row, None], 127)])))
    assert found.tolist() == [*range(100), row]


def test_many_copies_of_one_sample_make_one_group():
    assert not originals(prints(disguised(channels("uma")[:1].expand(50, -1, -1, -1)))).any()


def test_a_float16_cast_is_found_even_where_little_is_left_of_a_sample():
    uma, half = channels("uma"), cast(channels("uma"), torch.float16)
    left = half.flatten(1).any(1).numpy()
    known, new = left & (np.arange(COUNT) < KNOWN), left & (np.arange(COUNT) >= KNOWN)
    errors = (half - uma).flatten(1).norm(dim=1) / uma.flatten(1).norm(dim=1)
    assert (errors[known] > 0.3).sum() > 50
    trained = prints(uma[:KNOWN])
    found = among(prints(half), trained)
    assert found[known].all() and not found[new & (errors < 0.15).numpy()].any()
    assert not among(prints(half[new]), trained).any()
    assert among(prints(uma), prints(half[known]))[known].mean() > 0.9
    assert (among(prints(half[left]), prints(half[known])) == known[left]).all()


@pytest.mark.parametrize(("name", "count"), [*((name, COUNT) for name in SOURCES), ("rays", 20000)])
def test_independent_samples_are_no_copies(name, count):
    found = prints(channels(name, count))
    assert (originals(found) == np.arange(count)).all()
    assert not among(found[: count // 4], found[count // 4 :]).any()


def test_the_six_numbers_of_version_1_see_a_float16_copy():
    vectors = channels("umi")[:KNOWN, 0].flatten(1).numpy().astype(complex)
    chirps = np.exp(2j * math.pi * np.sqrt([2, 3, 5]) * np.arange(256)[:, None] ** 2)
    stored = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True) @ chirps).view(float)
    old = from_version_1(torch.from_numpy(stored[:600]).float())
    known = torch.cat([old, prints(channels("umi")[600:KNOWN])])
    for copy in (channels("umi"), COPIES["float16"](channels("umi"))):
        assert (among(prints(copy), known) == (np.arange(COUNT) < KNOWN)).all()


def test_an_empty_set_shares_nothing():
    some, none = prints(channels("uma")), from_version_1(torch.empty(0, 6))
    assert not among(some, none).any()
    assert len(among(none, some)) == len(originals(prints(channels("uma")[:0]))) == 0


@pytest.mark.reference
@pytest.mark.parametrize("system", [System(polarizations=1), System(32, 1, 1, 1)])
def test_neighbors_in_a_traced_scenario_are_no_copies(shared, system):
    found = fingerprints(DeepMimo(system, shared / "files/deepmimo").whole())
    assert (originals(found) == np.arange(len(found))).all()
    assert not among(found[:700], found[700:]).any()


@pytest.mark.reference
def test_neighbors_in_a_quadriga_file_are_no_copies(shared):
    stored = scipy.io.loadmat(shared / "files/BERLIN_UMA_LOS.mat")["H"].T
    assert (originals(prints(torch.tensor(stored)[:, None, :, None])) == np.arange(2048)).all()
