"""Each kernel gives the values and the gradients of its plain reference."""

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from csilab.codebooks.nr.alignment import Alignment
from csilab.kernels import factorization, nearest, products, rows
from csilab.kernels.alignment import align, align_reference
from csilab.kernels.convolution import PaddedConv
from csilab.kernels.spectrum import BeamPowers

sizes, few, steps = st.integers(1, 40), st.integers(1, 9), st.integers(1, 3)


def normal(*shape, dtype=torch.float64):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, dtype=dtype, generator=generator).requires_grad_()


def assert_alike(fast, reference, *inputs, **tolerances):
    """`fast()` and `reference()` agree, and so do their gradients by `inputs`."""
    results = []
    for function in (fast, reference):
        y = function()
        results.append(
            [y, *torch.autograd.grad(y.sin().real.sum(), inputs, materialize_grads=True)]
        )
    assert_close(*results, **tolerances)


@given(sizes, sizes, sizes)
def test_linear(count, inputs, outputs):
    shapes = (count, 3, inputs), (outputs, inputs), (outputs,)
    x, weight, bias = (normal(*shape, dtype=torch.float32) for shape in shapes)
    assert_alike(
        lambda: products.linear(x.transpose(0, 1), weight, bias),
        lambda: products.linear_reference(x.transpose(0, 1), weight, bias),
        *(x, weight, bias),
        rtol=1e-4,
        atol=1e-4,
    )


@pytest.mark.parametrize(("padding", "mode"), [("circular", "circular"), ("zero", "zeros")])
@given(few, few, st.tuples(steps, steps), st.booleans())
@example(1, 1, (1, 1), True)
@example(48, 13, (2, 2), True)
@example(32, 8, (2, 1), True)
def test_padded_convolution(padding, mode, height, width, stride, channels_last):
    torch.manual_seed(0)
    ours = PaddedConv(3, 4, stride, padding).double()
    stock = nn.Conv2d(3, 4, 3, stride, 1, padding_mode=mode, bias=False)
    stock.weight = ours.weight
    layout = torch.channels_last if channels_last else torch.contiguous_format
    x = normal(2, 3, height, width).to(memory_format=layout)
    assert_alike(lambda: ours(x), lambda: stock(x), x, ours.weight)
    assert torch.equal(ours.forward_reference(x), stock(x))


@given(few, few, steps)
def test_beam_powers_at_any_frequency(across, up, copies):
    axes = [
        torch.exp(1j * normal(2, 5, 1).detach() * (torch.arange(size) - 0.3)) / size**0.5
        for size in (across, up)
    ]
    powers, x = BeamPowers(*axes), normal(2, copies, across * up, 3, dtype=torch.complex64).mT
    assert_alike(lambda: powers(x), lambda: powers.forward_reference(x), x, rtol=1e-3, atol=2e-4)


@pytest.mark.parametrize("dim", range(-3, 3))
def test_energy(dim):
    x = normal(3, 4, 5, dtype=torch.complex128).mH
    assert_alike(lambda: rows.energy(x, dim), lambda: rows.energy_reference(x, dim), x)


def test_lookup_and_each_samples_own_rows():
    tables, indices = normal(4, 4, 3, dtype=torch.complex128), torch.tensor([[3, 0, 3], [1, 2, 0]])
    assert_alike(
        lambda: rows.lookup(tables, indices), lambda: rows.lookup_reference(tables, indices), tables
    )
    assert torch.equal(rows.own_rows(tables[:2], indices), tables[[[0], [1]], indices])
    assert torch.equal(rows.own_rows(tables, indices[:1]), tables[:, indices[0]])


@pytest.mark.parametrize(
    "use", [lambda x, _: x, lambda _, logdet: logdet, lambda x, logdet: x.sum((1, 2)) * logdet]
)
@given(st.integers(1, 70))
def test_solve_and_logdet(use, size):
    root, y = normal(2, size, 2 * size), normal(2, 3, size)
    assert_alike(
        lambda: use(*factorization.solve_and_logdet(root @ root.mT / size, y)),
        lambda: use(*factorization.solve_and_logdet_reference(root @ root.mT / size, y)),
        *(root, y),
    )


@given(st.integers(8, 70))
def test_the_stronger_half_of_the_leading_eigenpairs(size):
    vectors = torch.linalg.qr(normal(2, size, size).detach()).Q
    matrix = ((vectors * (0.4 ** torch.arange(size) + 1e-5)) @ vectors.mT).float()
    found, expected = (
        [each[:, -4:] for each in leading(matrix, 8)]
        for leading in (factorization.leading, factorization.leading_reference)
    )
    assert_close(found, expected, rtol=0, atol=2e-3)


@pytest.mark.parametrize("name", ["largest_gain", "least_distance"])
@given(st.integers(0, 100), steps, sizes, st.integers(2, 9))
@example(0, 1, 1, 2)
@example(100, 3, 6000, 4)
def test_the_search_for_the_best_word(name, points, layers, count, dimension):
    vectors, words = (
        normal(*shape, dtype=torch.complex128).detach()
        for shape in ((points, layers, dimension), (count, dimension))
    )
    expected = getattr(nearest, f"{name}_reference")(vectors, words)
    assert_close(getattr(nearest, name)(vectors, words), tuple(expected))


@pytest.mark.parametrize(("subbands", "rounds"), [(8, 1), (13, 3)])
def test_the_alignment(gaussian, subbands, rounds):
    fit = Alignment(subbands, 3, 10)
    targets, starts = gaussian(subbands, 8, 1, 20), gaussian(subbands, 8, 4, 20)
    starts[..., 0] = 0
    arguments = targets, starts, fit.synthesis, fit._support, rounds
    assert_close(align(*arguments), align_reference(*arguments), atol=1e-3, rtol=1e-3)
