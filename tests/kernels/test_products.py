import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from csilab.kernels.products import linear, linear_power, real_form
from csilab.phy.linalg import energy, own_rows

sizes = st.integers(1, 40)


@given(sizes, sizes, sizes)
def test_linear_and_its_gradients_are_torchs(rows, inputs, outputs):
    torch.manual_seed(0)
    shapes = (rows, 3, inputs), (outputs, inputs), (outputs,)
    x, weight, bias = given_ = [torch.randn(shape, requires_grad=True) for shape in shapes]
    found, expected = (
        (y := f(x.transpose(0, 1), weight, bias), *torch.autograd.grad(y.sin().sum(), given_))
        for f in (linear, torch.nn.functional.linear)
    )
    assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_linear_power_is_that_of_the_complex_product(gaussian):
    x, weight = gaussian(2, 5, 3).mT, gaussian(7, 5)
    assert_close(linear_power(x, real_form(weight)), (x @ weight.T).abs().square().mean(1))


def test_energy_along_each_axis(gaussian):
    x = gaussian(3, 4, 5).mH
    for dim in range(-3, 3):
        assert_close(energy(x, dim), x.abs().square().sum(dim, keepdim=True))


def test_each_sample_gets_rows_of_its_own_table(gaussian):
    tables, indices = gaussian(2, 4, 3), torch.tensor([[3, 0, 3], [1, 2, 0]])
    assert torch.equal(own_rows(tables, indices), tables[torch.arange(2)[:, None], indices])
    assert torch.equal(own_rows(tables, indices[:1]), tables[:, indices[0]])
