import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from csilab.networks.cnn import Cnn
from csilab.networks.losses import BinaryCrossEntropy, FocalLoss
from csilab.networks.padding import PaddedConv
from csilab.networks.precision import set_mixed

STEPS = st.integers(1, 3)


@pytest.mark.parametrize(("padding", "mode"), [("circular", "circular"), ("zero", "zeros")])
@given(st.integers(1, 9), st.integers(1, 9), st.tuples(STEPS, STEPS), st.booleans())
@example(1, 1, (1, 1), True)
@example(48, 13, (2, 2), True)
@example(32, 8, (2, 1), True)
def test_it_equals_the_stock_convolution(padding, mode, height, width, stride, channels_last):
    torch.manual_seed(0)
    ours = PaddedConv(3, 4, stride, padding).double()
    stock = nn.Conv2d(3, 4, 3, stride, 1, padding_mode=mode, bias=False).double()
    stock.load_state_dict(ours.state_dict())
    layout = torch.channels_last if channels_last else torch.contiguous_format
    x = torch.randn(2, 3, height, width).double().to(memory_format=layout).requires_grad_()
    results = []
    for layer in (ours, stock):
        y = layer(x)
        results.append([y, *torch.autograd.grad(y.sin().sum(), [x, layer.weight])])
    assert_close(*results)


@pytest.mark.parametrize("padding", ["circular", "zero"])
def test_only_circular_padding_has_no_edge(padding):
    torch.manual_seed(0)
    network, x = Cnn(5, padding, [4, 4], [[1, 1], [2, 2]]).eval(), torch.randn(3, 2, 8, 4)
    same = torch.allclose(network(x), network(x.roll((2, 2), (2, 3))), atol=1e-6)
    assert same == (padding == "circular")


def test_mixed_precision_gives_nearly_the_same_float32():
    torch.manual_seed(0)
    network, x = Cnn(5, "circular", [8], [[1, 1]]).eval(), torch.randn(3, 2, 8, 4)
    exact = network(x)
    set_mixed(network, True)
    assert not torch.equal(network(x), exact)
    assert_close(network(x), exact, atol=0.02, rtol=0)


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_the_losses_follow_their_equations(gamma):
    torch.manual_seed(0)
    logits, labels = torch.randn(3, 16), (torch.arange(16) < 4).float().expand(3, -1)
    p = logits.sigmoid()
    chosen, other = -labels * p.log(), -(1 - labels) * (1 - p).log()
    assert_close(BinaryCrossEntropy()(logits, labels), (chosen + other).mean())
    focal = 0.75 * (1 - p) ** gamma * chosen + 0.25 * p**gamma * other
    assert_close(FocalLoss(gamma)(logits, labels), focal.mean())
    extreme = (1e3 * logits).requires_grad_()
    FocalLoss(gamma)(extreme, labels).backward()
    assert extreme.grad.isfinite().all()
