import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

os.environ["WANDB_MODE"] = "offline"
SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("reference") and not SHARED.is_dir():
        pytest.skip("the reference data in ../shared is absent")
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")


@pytest.fixture(scope="session")
def shared():
    return SHARED
