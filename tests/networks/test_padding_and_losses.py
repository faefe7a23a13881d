import pytest
import torch
from torch import nn
from torch.testing import assert_close

from csilab.networks.cnn import Cnn
from csilab.networks.losses import BinaryCrossEntropy, FocalLoss
from csilab.networks.precision import set_mixed
from csilab.networks.ring import RingNetwork


@pytest.mark.parametrize("padding", ["circular", "zero"])
def test_only_circular_padding_has_no_edge(padding):
    torch.manual_seed(0)
    network, x = Cnn(5, padding, [4, 4], [[1, 1], [2, 2]]).eval(), torch.randn(3, 2, 8, 4)
    same = torch.allclose(network(x), network(x.roll((2, 2), (2, 3))), atol=1e-6)
    assert same == (padding == "circular")


@pytest.mark.parametrize("positions", [1, 2, 7])
def test_a_ring_networks_first_layer_is_a_circular_convolution(positions):
    torch.manual_seed(0)
    layer, x = RingNetwork(positions, 5, 3, 8, 2).stem, torch.randn(4, positions, 5)
    own, before, after = layer.weight.chunk(3, 1)
    padded = nn.functional.pad(x.mT, (1, 1), "circular")
    expected = nn.functional.conv1d(padded, torch.stack([before, own, after], 2), layer.bias)
    assert_close(layer(x), expected.mT)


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
