"""When torch may compute with fewer bits than float32 has."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from threading import Lock
from typing import Any

import torch

_lock, _restore, _open_blocks = Lock(), ExitStack(), 0


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the device has instructions for bfloat16. Without them it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


@contextmanager
def full_float32() -> Iterator[None]:
    """Keep every bit of float32 within a `with` block, or a function under `@full_float32()`.

    By default cuDNN rounds to the 10 bits of TF32, and a GPU would choose other ports than a CPU.
    Torch's switches serve the whole process, so where the blocks of several threads overlap, the
    last one to end puts them back.
    """
    global _open_blocks
    with _lock:
        if not _open_blocks:
            _stop_rounding()
        _open_blocks += 1
    try:
        yield
    finally:
        with _lock:
            _open_blocks -= 1
            if not _open_blocks:
                _restore.close()


def _stop_rounding() -> None:
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    switches = (cudnn.conv, cudnn.rnn, backends.cuda.matmul, mkldnn.conv, mkldnn.matmul)
    for switch in switches:
        _restore.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
    # Torch has two older switches too, and refuses to read one that disagrees with the newer ones.
    with suppress(RuntimeError):
        _restore.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
        cudnn.allow_tf32 = False
    with suppress(RuntimeError):
        _restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
    for switch in switches:
        switch.fp32_precision = "ieee"
