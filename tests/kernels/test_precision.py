import pytest
import torch
from torch.backends import cuda, cudnn, mkldnn

from csilab.kernels.precision import full_float32

SWITCHES = (cudnn.conv, cudnn.rnn, cuda.matmul, mkldnn.conv, mkldnn.matmul)
SETTINGS = {
    "default": lambda: None,
    "older cuDNN switch": lambda: setattr(cudnn, "allow_tf32", False),
    "newer cuDNN switch": lambda: setattr(cudnn.conv, "fp32_precision", "ieee"),
    "older product switch": lambda: torch.set_float32_matmul_precision("medium"),
    "newer product switch": lambda: setattr(cuda.matmul, "fp32_precision", "tf32"),
}


def precisions():
    return [switch.fp32_precision for switch in SWITCHES]


def older_switches():
    try:
        return cudnn.allow_tf32, torch.get_float32_matmul_precision()
    except RuntimeError:
        return "they disagree with the newer ones"


@pytest.fixture(autouse=True)
def defaults_afterwards():
    before = precisions()
    yield
    cudnn.allow_tf32 = True
    torch.set_float32_matmul_precision("highest")
    for switch, precision in zip(SWITCHES, before, strict=True):
        switch.fp32_precision = precision


@pytest.mark.parametrize("setting", SETTINGS)
def test_the_users_settings_come_back_after_an_error(setting):
    @full_float32()
    def fail():
        assert set(precisions()) == {"ieee"}
        raise KeyError

    SETTINGS[setting]()
    before = precisions(), older_switches()
    with pytest.raises(KeyError):
        fail()
    assert (precisions(), older_switches()) == before


def test_the_last_of_two_overlapping_blocks_restores():
    cudnn.allow_tf32 = True
    first, second = full_float32(), full_float32()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert older_switches() == (False, "highest")
    second.__exit__(None, None, None)
    assert cudnn.allow_tf32
