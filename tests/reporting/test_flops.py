"""The count of FLOPs, against closed forms and against PyTorch's own counter."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from csilab.reporting.flops import counting


def real(*shape):
    return torch.ones(shape)


def ones(*shape):
    return torch.ones(shape, dtype=torch.complex64)


def count(function, *arguments, mode=torch.no_grad):
    if isinstance(function, nn.Module):
        function.eval()
    with mode(), counting() as counter:
        function(*arguments)
    assert not counter.unknown
    return counter.flops


def attention(queries, keys, width, heads):
    """Two products, a softmax, and the scale, which PyTorch shares between queries and keys."""
    return 4 * queries * keys * width + 3 * heads * queries * keys + (queries + keys) * width


@pytest.mark.parametrize(
    ("function", "arguments", "flops"),
    [
        (torch.matmul, [real(3, 5), real(5, 7)], 2 * 105),
        (torch.matmul, [ones(2, 3, 5), ones(2, 5, 7)], 8 * 210),
        (torch.einsum, ["bij,jk->bik", ones(2, 3, 5), ones(5, 7)], 8 * 210),
        (nn.Linear(5, 7), [real(3, 5)], 2 * 105),
        (torch.fft.fft2, [ones(3, 4, 8)], 3 * 5 * 32 * math.log2(32)),
        (torch.fft.rfft, [real(3, 16)], 3 * 2.5 * 16 * 4),
        (torch.mul, [ones(10), ones(10)], 60),
        (torch.mul, [ones(10), 1 + 1j], 60),
        (torch.mul, [ones(10), real(10)], 20),
        (torch.div, [ones(10), 2], 20),
        (torch.div, [real(10), ones(10)], 110),
        (torch.sum, [ones(10)], 20),
        (torch.linalg.cholesky, [torch.eye(6, dtype=torch.complex64).repeat(2, 1, 1)], 2 * 4 * 72),
        (torch.linalg.solve, [torch.eye(6), real(6, 2)], 144 + 2 * 36 * 2),
        (torch.conv2d, [real(1, 2, 6, 6), real(5, 2, 3, 3)], 2 * 5 * 16 * 18),
        (nn.Conv1d(6, 4, 3, groups=2), [real(1, 6, 10)], 2 * 4 * 8 * 3 * 3),
        (nn.ConvTranspose2d(4, 6, 3, 2, groups=2), [real(1, 4, 5, 5)], 2 * 4 * 25 * 3 * 9),
        (nn.LayerNorm(8), [real(3, 8)], 7 * 24),
        (nn.GroupNorm(2, 4), [real(3, 4, 2)], 7 * 24),
        (nn.InstanceNorm1d(4), [real(3, 4, 2)], 7 * 24),
        (nn.BatchNorm1d(4), [real(3, 4, 2)], 2 * 24),
        (nn.RMSNorm(8), [real(3, 8)], 4 * 24 + 2 * 3),
        (nn.Softmax(-1), [real(3, 8)], 3 * 24),
        (nn.AvgPool2d(3, 1), [real(1, 2, 5, 5)], 2 * 9 * 9),
        (torch.cdist, [real(3, 5), real(7, 5)], 3 * 105),
        (torch.scatter_add, [real(4), 0, torch.tensor([0, 0, 1]), real(3)], 3),
        (
            functional.scaled_dot_product_attention,
            [real(2, 4, 5, 8), real(2, 4, 7, 8), real(2, 4, 7, 8)],
            2 * attention(5, 7, 32, 4),
        ),
        (torch.sort, [real(9)], 0),
        (torch.add, [torch.arange(9), 1], 0),
    ],
)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_flops_match_their_closed_forms(function, arguments, flops, mode):
    assert count(function, *arguments, mode=mode) == pytest.approx(flops)


@given(st.integers(1, 9), st.sampled_from([1, 2, 4]), st.integers(1, 40), st.booleans())
def test_a_transformer_layer_has_its_closed_form_fused_or_not(tokens, heads, hidden, batch_first):
    width = 16
    layer = nn.TransformerEncoderLayer(width, heads, hidden, batch_first=batch_first)
    products = 2 * tokens * width * (4 * width + 2 * hidden)
    shortcuts_and_norms = 2 * (1 + 7) * tokens * width
    expected = products + attention(tokens, tokens, width, heads) + shortcuts_and_norms
    x = real(1, tokens, width) if batch_first else real(tokens, 1, width)
    assert count(layer, x) == expected


def test_a_stack_of_layers_is_counted_with_padded_tokens_too():
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    x, padding = real(2, 5, 16), torch.arange(5) > torch.tensor([[2], [4]])
    masked = count(nn.TransformerEncoder(layer, 3), x, None, padding)
    assert masked == 3 * (count(layer, x) + 2 * 2 * 25)


def test_multihead_attention_has_its_products():
    x, products = real(1, 6, 32), 8 * 6 * 32**2 + 4 * 36 * 32
    assert (
        products < count(nn.MultiheadAttention(32, 4, batch_first=True), x, x, x) < 1.02 * products
    )


@pytest.mark.parametrize(("kind", "gates"), [(nn.RNN, 1), (nn.GRU, 3), (nn.LSTM, 4)])
def test_a_recurrent_layer_has_the_products_of_its_gates(kind, gates):
    steps, inputs, hidden = 7, 40, 64
    products = 2 * 2 * steps * gates * hidden * (inputs + hidden)
    flops = count(kind(inputs, hidden, bidirectional=True), real(steps, 1, inputs))
    assert products < flops <= products + 2 * steps * 4 * gates * hidden


@given(st.integers(1, 3), st.integers(1, 3), st.integers(1, 3), st.booleans())
def test_convolutions_agree_with_pytorchs_counter(groups, size, stride, transposed):
    kind = nn.ConvTranspose2d if transposed else nn.Conv2d
    layer, x = kind(2 * groups, 3 * groups, size, stride, groups=groups), real(2, 2 * groups, 7, 6)
    with FlopCounterMode(display=False) as theirs:
        layer(x)
    assert count(layer, x) == theirs.get_total_flops()


@pytest.mark.parametrize(
    "name", ["GELU", "SiLU", "ELU", "PReLU", "LeakyReLU", "Mish", "Softplus", "Hardswish", "Tanh"]
)
def test_an_activation_takes_one_operation(name):
    assert count(getattr(nn, name)(), real(2, 5)) == 10


@torch.library.custom_op("mine::mm", mutates_args=())
def own_kernel(x: torch.Tensor) -> torch.Tensor:
    return (x @ x).argmax(1)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (torch.linalg.eig, "linalg_eig"),
        (torch.linalg.matrix_exp, "linalg_matrix_exp"),
        (lambda x: functional.interpolate(x[None, None], 5, mode="bicubic"), "upsample_bicubic2d"),
        (lambda x: x.index_put((torch.tensor([0]),), x[0], accumulate=True), "index_put"),
        (lambda x: np.linalg.svd(x.numpy()), "work in NumPy"),
        (np.linalg.svd, "work in NumPy"),
        (own_kernel, "mine.mm"),
    ],
)
def test_an_operation_with_no_formula_is_named(function, name):
    matrix = torch.eye(3)
    with counting() as counter:
        function(matrix)
    assert counter.unknown == {name}


def test_counting_leaves_pytorchs_fast_paths_as_they_were():
    count(torch.neg, real(1))
    assert torch.backends.mkldnn.enabled and torch.backends.cuda.flash_sdp_enabled()
