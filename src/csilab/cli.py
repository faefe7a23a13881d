"""The commands' Hydra entry points. Torch is imported only once a job starts."""

import ctypes
import functools
import gc
import re
import signal
import sys
import traceback
from importlib import import_module
from typing import Any

import hydra
from hydra.errors import CompactHydraException
from omegaconf import DictConfig

from csilab.errors import InputError

VALUE_OVERRIDE = re.compile(r"(?!hydra\.)\w+\.[\w.]+=")
BAD_PATHS = (PermissionError, FileExistsError, NotADirectoryError, IsADirectoryError)
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3
MALLOC_OPTIONS = {M_TRIM_THRESHOLD: 2**28, M_TOP_PAD: 2**26, M_MMAP_THRESHOLD: 2**25}
"""The padding is the size of a thread's heap, which glibc would otherwise unmap when empty."""


def keep_freed_memory() -> None:
    """glibc returns each batch's tensors to the kernel, and the page faults cost 15 % of a step."""
    if sys.platform == "linux":
        for option, size in MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)


@functools.cache
def _load(command: str) -> Any:
    """Searching the libraries' million objects for garbage would take a third of the start-up."""
    gc.disable()
    try:
        return import_module(f"csilab.commands.{command}")
    finally:
        gc.freeze()
        gc.enable()


def _run(command: str, cfg: DictConfig) -> Any:
    keep_freed_memory()
    try:
        return _load(command).run(cfg)
    except (InputError, *BAD_PATHS) as error:
        message = f"error: {error}"
    except Exception as error:
        # Hydra keeps a failed job's exception until the sweep ends, and its frames keep the data.
        traceback.clear_frames(error.__traceback__)
        raise
    # Hydra prints this class without a traceback, and goes on with the rest of a sweep.
    raise CompactHydraException(message)


def _launch(command: str) -> None:
    @hydra.main("pkg://csilab.conf", command, version_base="1.3")
    def task(cfg: DictConfig) -> Any:
        return _run(command, cfg)

    try:
        task()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def train() -> None:
    """Fit every part of the link that learns, and test it beside the baselines."""
    _launch("train")


def evaluate() -> None:
    """Score a link."""
    if any(argument.startswith("run=") for argument in sys.argv):
        # A stored config may have keys that the defaults lack. The command checks them against it.
        sys.argv[1:] = [f"++{a}" if VALUE_OVERRIDE.match(a) else a for a in sys.argv[1:]]
    _launch("evaluate")


def simulate() -> None:
    """Write channel pairs."""
    _launch("simulate")


def report() -> None:
    """Turn a run or a sweep into tables and figures."""
    _launch("report")


def inspect() -> None:
    """Say what a channel file holds."""
    _launch("inspect")


def export() -> None:
    """Write a run's networks and codebooks for other tools."""
    _launch("export")
