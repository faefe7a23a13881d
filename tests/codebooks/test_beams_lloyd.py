import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.vq import kmeans2

from csilab.codebooks.beams.choice import choose, design_effect
from csilab.codebooks.beams.dataset import gather, normalized_layers
from csilab.codebooks.beams.distances import CHORDAL, EUCLIDEAN, Points
from csilab.codebooks.beams.lloyd import lloyd, seed_words
from csilab.kernels.nearest import as_real


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def cloud(count, rows=1, dimension=6):
    channel = torch.randn(count, rows, dimension, 1, dtype=torch.complex64)
    return Points(normalized_layers(channel), torch.ones(count))


@given(st.sampled_from([CHORDAL, EUCLIDEAN]), st.integers(1, 8), st.integers(1, 40), st.booleans())
def test_distortion_never_rises(distance, rows, count, bad_start):
    torch.manual_seed(count)
    points = Points(cloud(200, rows).vectors, torch.rand(200))
    start = points.vectors[[0] * count, 0] if bad_start else seed_words(points, count, distance)
    distortion = lloyd(points, start, distance, tolerance=0).distortion
    assert all(after <= before + 1e-6 for before, after in itertools.pairwise(distortion))
    assert distortion[-1] < distortion[0]


def test_euclidean_iterations_match_scipy_in_any_block_size(monkeypatch):
    points = cloud(500)
    start = points.vectors[:8, 0]
    expected, _ = kmeans2(as_real(points.vectors[:, 0]), as_real(start).numpy(), 5, minit="matrix")
    for budget in 2**19, 300:
        monkeypatch.setattr("csilab.codebooks.beams.lloyd.BLOCK_ELEMENTS", budget)
        words = lloyd(points, start, EUCLIDEAN, iterations=5).words
        np.testing.assert_allclose(as_real(words), expected, atol=1e-5)


@pytest.mark.parametrize("rows", [1, 3])
def test_chordal_centroids_end_as_leading_eigenvectors(rows):
    h = torch.randn(400, rows, 6, dtype=torch.complex64)
    points = Points(normalized_layers(h[..., None]), torch.ones(400))
    words, distortion = lloyd(points, seed_words(points, 8, CHORDAL), CHORDAL, 500, 0)
    h = h / torch.linalg.matrix_norm(h, 2, keepdim=True)
    gains, cluster = (h @ words.T).abs().square().sum(1).max(1)
    assert distortion[-1] == pytest.approx(1 - gains.mean().item(), abs=1e-5)
    assert len(distortion) < 500
    for index, word in enumerate(words):
        members = h[cluster == index].flatten(0, 1)
        leading = torch.linalg.eigh(members.mH @ members).eigenvectors[:, -1]
        assert torch.vdot(leading, word).abs() > 0.9999


@pytest.mark.parametrize("distance", [CHORDAL, EUCLIDEAN])
def test_empty_clusters_come_back(distance):
    points = cloud(300)
    words = lloyd(points, points.vectors[[0] * 16, 0], distance).words
    assert len(distance.nearest(points.vectors, words)[1].unique()) == 16


def test_the_start_finds_every_one_of_some_far_clusters():
    centers = torch.eye(16, dtype=torch.complex64)
    members = centers[torch.tensor([0] * 500 + list(range(16)) * 5)]
    points = Points(members[:, None], torch.ones(len(members)))
    assert seed_words(points, 16, CHORDAL).abs().sum(0).tolist() == [1] * 16


def test_gathering_counts_zeros_and_thins_evenly():
    rows = torch.arange(20_000).cfloat()[:, None]
    rows[::100] = 0
    held, usable, zeros = gather(rows.split(500), max_elements=4000)
    assert (usable, zeros) == (19_800, 200)
    assert 2500 < len(held) <= 4000
    assert held.real.mean() == pytest.approx(10_000, rel=0.04)


def test_only_a_clear_gain_is_taken():
    base = 0.5 + 0.1 * torch.randn(400)
    jitter = 0.3 * torch.tensor([1.0, -1]).repeat(200)
    assert choose(torch.stack([base, base + jitter + 0.01])).taken == 0
    assert choose(torch.stack([base, base + jitter + 0.01, base + 0.008])).taken == 2
    assert choose(torch.stack([base, base + jitter + 0.05])).taken == 1
    assert choose(torch.stack([base, base + jitter + 0.05]), effect=20).taken == 0
    assert choose(torch.stack([base, base + 0.02])[:, :5]).taken == 0


@pytest.mark.parametrize("copies", [1, 10])
def test_the_design_effect_is_the_size_of_the_groups(copies):
    train, held_out = (cloud(n).vectors.repeat(copies, 1, 1) for n in (3000, 500))
    effect = design_effect(train, len(train), held_out[:, None], cloud(256).vectors[:, 0])
    assert effect == pytest.approx(copies, rel=0.25)
