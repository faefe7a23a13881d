"""Files that appear whole or not at all, and refusals of what cannot fit."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from csilab.errors import InputError


def digest(value: Any) -> str:
    """A hash of plain JSON values."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path, with the same extension, that becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def require_disk(path: Path, size: int, what: str) -> None:
    """Refuse to write `size` bytes where they do not fit."""
    existing = next(p for p in (path.absolute(), *path.absolute().parents) if p.exists())
    _require(size, shutil.disk_usage(existing).free, what, f"disk space in {existing}")


def require_memory(size: int, what: str) -> None:
    """Refuse to hold `size` bytes where they do not fit."""
    _require(size, psutil.virtual_memory().available, what, "memory")


def _require(size: int, free: int, what: str, resource: str) -> None:
    if size > free:
        raise InputError(
            f"{what} needs {size / 1e9:,.1f} GB of {resource}, and {free / 1e9:,.1f} GB are free"
        )
