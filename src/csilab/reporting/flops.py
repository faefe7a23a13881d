"""Counts the real floating-point operations of the tensor calls that some code makes."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

PRODUCTS = {"mm": 0, "bmm": 0, "mv": 0, "dot": 0, "vdot": 0, "addmm": 1, "baddbmm": 1, "addmv": 1}
"""Each matrix product, with the place of its left factor among the arguments."""

PER_INPUT = {
    **dict.fromkeys(("sum", "mean", "cumsum", "prod", "cumprod"), 1),
    **dict.fromkeys(("linalg_vector_norm", "native_batch_norm"), 2),
    **dict.fromkeys(("_softmax", "_log_softmax", "var", "std"), 3),
    "native_layer_norm": 7,
}
"""Operations for each real value that goes in."""

COMPLEX_ELEMENTWISE = {"mul": 6, "div": 11, "addcmul": 8, "abs": 4, "sgn": 6, "pow": 6}
"""Operations for each element of complex arguments. Any other function takes two."""

NO_ARITHMETIC = (
    *("clone", "where", "masked_fill", "clamp", "clamp_min", "clamp_max", "maximum", "minimum"),
    *("relu", "neg", "conj_physical", "_conj_physical", "nan_to_num", "sign"),
)

FACTORIZATIONS: dict[str, Callable[[int, int, int], float]] = {
    "_linalg_eigh": lambda m, n, k: 9 * n**3,
    "_linalg_svd": lambda m, n, k: 6 * m * n**2 + 20 * n**3,
    "linalg_qr": lambda m, n, k: 4 * m * n**2 - 4 * n**3 / 3,
    "linalg_cholesky_ex": lambda m, n, k: n**3 / 3,
    "linalg_inv_ex": lambda m, n, k: 2 * n**3,
    "_linalg_solve_ex": lambda m, n, k: 2 * n**3 / 3 + 2 * n**2 * k,
    "linalg_solve_triangular": lambda m, n, k: n**2 * k,
    "cholesky_solve": lambda m, n, k: 2 * n**2 * k,
}
"""The textbook counts for a real m × n matrix, m ≥ n, with k right-hand sides."""


def _factorization(name: str, args: Any, result: Tensor) -> float:
    matrix = args[1] if name == "cholesky_solve" else args[0]
    n, m = sorted(matrix.shape[-2:])
    count, sides = math.prod(matrix.shape[:-2]), 0
    if "solve" in name:
        sides = result.numel() // max(count * n, 1)
    return count * FACTORIZATIONS[name](m, n, sides) * (4 if matrix.is_complex() else 1)


def _elementwise(name: str, inputs: list[Tensor], result: Tensor) -> int:
    complex_inputs = sum(tensor.is_complex() for tensor in inputs)
    if not complex_inputs:
        return result.numel() * {"addcmul": 2, "addcdiv": 2, "abs": 0}.get(name, 1)
    by_real = (name == "mul" and complex_inputs == 1) or (
        name == "div" and not inputs[-1].is_complex()
    )
    by_real |= name == "div" and len(inputs) == 1
    return result.numel() * (2 if by_real else COMPLEX_ELEMENTWISE.get(name, 2))


class FlopCounter(TorchDispatchMode):
    """A multiply-add is 2, and 8 if it is complex. An FFT of length N is 5 N log2 N.

    Comparisons, sorting, indexing, copies and integer arithmetic count as nothing. `uncounted`
    names the linear algebra that has no formula here, and `touched` is the storage that was read.
    """

    def __init__(self) -> None:
        super().__init__()
        self.flops = 0.0
        self.uncounted: set[str] = set()
        self.touched: set[int] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **(kwargs or {}))
        inputs, outputs = (
            [leaf for leaf in tree_leaves(each) if isinstance(leaf, Tensor)]
            for each in (args, output)
        )
        self.touched |= {tensor.untyped_storage().data_ptr() for tensor in inputs}
        if inputs and outputs and (outputs[0].is_floating_point() or outputs[0].is_complex()):
            self.flops += self._count(func, args, inputs, outputs[0])
        return output

    def _count(self, func: Any, args: Any, inputs: list[Tensor], result: Tensor) -> float:
        name = func.overloadpacket.__name__.removesuffix("_")
        multiply_add = 8 if result.is_complex() else 2
        if name in PRODUCTS:
            return multiply_add * result.numel() * args[PRODUCTS[name]].shape[-1]
        if name == "convolution":
            transposed = args[6]
            return multiply_add * (args[0] if transposed else result).numel() * args[1][0].numel()
        if name.startswith("_fft_"):
            signal = result if name == "_fft_c2r" else args[0]
            length = math.prod(signal.shape[axis] for axis in args[1])
            return (5 if name == "_fft_c2c" else 2.5) * signal.numel() * math.log2(length)
        if name in FACTORIZATIONS:
            return _factorization(name, args, result)
        if name in PER_INPUT:
            return PER_INPUT[name] * args[0].numel() * (2 if args[0].is_complex() else 1)
        if torch.Tag.pointwise in func.tags or name in ("leaky_relu", "gelu", "polar"):
            return 0 if name in NO_ARITHMETIC else _elementwise(name, inputs, result)
        if any(word in name for word in ("linalg", "attention", "rnn", "conv", "cdist", "mm")):
            self.uncounted.add(name)
        return 0
