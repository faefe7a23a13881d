import torch
from hypothesis import given
from hypothesis import strategies as st

from csilab.kernels.largest import (
    best_candidate,
    best_candidate_reference,
    top_indices,
    top_indices_reference,
)

KINDS = {
    "powers": lambda x: x.square(),
    "signed": lambda x: x - 3,
    "tiny": lambda x: 1e-30 * (4 * x).exp(),
    "tied": lambda x: x.round(),
    "masked": lambda x: x.masked_fill(x < -0.5, -torch.inf),
    "equal": torch.zeros_like,
}
kinds, seeds = st.sampled_from(sorted(KINDS)), st.integers(0, 1000)


def values(kind, seed, *shape):
    return KINDS[kind](torch.randn(shape, generator=torch.Generator().manual_seed(seed)))


@given(kinds, seeds, st.integers(1, 300), st.floats(0, 1))
def test_top_indices_are_those_of_topk(kind, seed, size, share):
    x, count = values(kind, seed, size, 2, 3).movedim(0, 2), max(round(share * size), 1)
    before, found = x.clone(), top_indices(x, count)
    assert torch.equal(x.gather(2, found), before.gather(2, top_indices_reference(before, count)))
    assert found.sort().values.diff().all()


def test_zeros_keep_their_indices_where_denormals_are_flushed():
    torch.set_flush_denormal(True)
    try:
        found = top_indices(torch.zeros(40), 40)
    finally:
        torch.set_flush_denormal(False)
    assert found.sort().values.tolist() == list(range(40))


def test_rounding_does_not_choose_among_equal_sums():
    x = values("powers", 0, 500, 1, 4, 16, 6)
    assert not best_candidate(x / x.sum((2, 4), keepdim=True), 24).any()


@given(kinds, seeds, st.integers(1, 2), st.integers(1, 17), st.integers(1, 24))
def test_the_bounds_never_rule_out_the_best_candidate(kind, seed, pools, candidates, count):
    x = values(kind, seed, 200, pools, 4, candidates, 6)
    totals = x.double().movedim(3, 1).flatten(3).topk(count).values.sum((2, 3))
    found = totals.gather(1, best_candidate(x, count)[:, None])[:, 0]
    torch.testing.assert_close(found, totals.amax(1), rtol=1e-5, atol=0)
    assert torch.equal(best_candidate(x, count), best_candidate_reference(x, count))
