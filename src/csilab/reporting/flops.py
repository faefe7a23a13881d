"""Counts the real floating-point operations of the tensor calls that some code makes.

PyTorch's own counter knows no complex numbers, FFTs or factorizations, and counts what it does not
know as 0.
"""

import math
import sys
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

COSTS = tomllib.loads(files(__package__).joinpath("operations.toml").read_text(encoding="utf-8"))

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
    count = math.prod(matrix.shape[:-2])
    sides = result.numel() // max(count * n, 1)
    return count * FACTORIZATIONS[name](m, n, sides) * (4 if matrix.is_complex() else 1)


def _elementwise(name: str, args: Any, result: Tensor) -> int:
    complex_args = [
        arg.is_complex() if torch.is_tensor(arg) else type(arg) is complex for arg in args
    ]
    if not any(complex_args):
        return result.numel() * COSTS["real"].get(name, 1)
    by_real = (name == "mul" and not all(complex_args)) or (name == "div" and not complex_args[1])
    return result.numel() * (2 if by_real else COSTS["complex"].get(name, 2))


def _flops(func: Any, args: Any, result: Any) -> float | None:
    """The cost of one ATen operation whose first output is `result`, or None if it is unknown."""
    name = func.overloadpacket.__name__.removesuffix("_")
    # Writing by index is free, unless it adds to what was there.
    adds = "reduce" in str(func) or (name == "index_put" and any(args[3:]))
    if func.is_view or (name in COSTS["free"] and not adds):
        return 0
    if func.namespace != "aten" or not torch.is_tensor(result):
        return None
    parts = 2 if result.is_complex() else int(result.is_floating_point())
    multiply_add = 8 if result.is_complex() else 2
    if name in COSTS["products"]:
        return multiply_add * result.numel() * args[COSTS["products"][name]].shape[-1]
    if name == "convolution":
        transposed = args[6]
        return multiply_add * (args[0] if transposed else result).numel() * args[1][0].numel()
    if name.startswith("_fft_"):
        signal = result if name == "_fft_c2r" else args[0]
        length = math.prod(signal.shape[axis] for axis in args[1])
        return (5 if name == "_fft_c2c" else 2.5) * signal.numel() * math.log2(length)
    if name in ("_cdist_forward", "_euclidean_dist"):
        return 3 * result.numel() * args[0].shape[-1]
    if name == "avg_pool2d":
        return result.numel() * args[1][0] * args[1][-1]
    if name in ("scatter_add", "index_add"):
        return parts * args[3].numel()
    if name in FACTORIZATIONS:
        return _factorization(name, args, result)
    if name == "native_batch_norm" and args[5]:
        # An instance norm takes its statistics from its input, as a layer norm does.
        name = "native_layer_norm"
    if name in COSTS["per_input"]:
        return COSTS["per_input"][name] * args[0].numel() * (2 if args[0].is_complex() else parts)
    if torch.Tag.pointwise in func.tags or name in COSTS["elementwise"]:
        return _elementwise(name, args, result) if parts else 0
    return None


class FlopCounter(TorchDispatchMode):
    """A multiply-add is 2, and 8 if it is complex. An FFT of length N is 5 N log2 N.

    Comparisons, sorting, indexing, copies and integer arithmetic count as nothing. `unknown` names
    every other operation that has no formula here, and `touched` is the storage that was read.
    """

    def __init__(self) -> None:
        super().__init__()
        self.flops = 0.0
        self.unknown: set[str] = set()
        self.touched: set[int] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # In inference mode, an operation such as `linear` arrives before it is taken apart.
        if torch.is_inference_mode_enabled():
            with self:
                if (output := func.decompose(*args, **(kwargs or {}))) is not NotImplemented:
                    return output
        output = func(*args, **(kwargs or {}))
        inputs = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        self.touched |= {
            x.untyped_storage().data_ptr() for x in inputs if x.layout == torch.strided
        }
        flops = _flops(func, args, next(iter(tree_leaves(output)), None)) if inputs else 0
        if flops is None:
            self.unknown.add(str(func.overloadpacket).removeprefix("aten."))
        self.flops += flops or 0
        return output


class _Calls(TorchFunctionMode):
    """Notes when a tensor leaves PyTorch. Under any such mode, attention layers are not fused."""

    def __init__(self, unknown: set[str]) -> None:
        self.unknown = unknown

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # csilab's own kernels go to NumPy only to sort, which is free.
        in_kernel = sys._getframe(1).f_globals.get("__name__", "").startswith("csilab.kernels")
        if func in (Tensor.numpy, Tensor.__array__) and not in_kernel:
            self.unknown.add("work in NumPy")
        return func(*args, **(kwargs or {}))


@contextmanager
def counting() -> Iterator[FlopCounter]:
    """Count the block. Attention and recurrent layers run as the plain products that they fuse."""
    counter, plain_layers = FlopCounter(), torch.backends.mkldnn.flags(False, allow_tf32=None)
    with plain_layers, sdpa_kernel(SDPBackend.MATH), _Calls(counter.unknown), counter:
        yield counter
