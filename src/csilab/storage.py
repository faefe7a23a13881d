"""Files that appear whole or not at all, their checksums, and refusals of what cannot fit."""

import hashlib
import json
import os
import re
import shutil
import socket
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from csilab.errors import InputError

HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
PARTIAL = re.compile(r"\.(?P<stem>.*)\.(?P<host>\w{8})-(?P<pid>\d+)\.partial(\.\w+)?")


def digest(value: Any) -> str:
    """A hash of plain JSON values."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path, with the same extension, that becomes `path` if the block succeeds."""
    partial = path.with_name(f".{path.stem}.{HOST}-{os.getpid()}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        clear_partials(path.parent, path.stem)
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error}") from error


def clear_partials(folder: Path, stem: str | None = None) -> None:
    """Remove the temporary files of killed writers.

    Whether a process on another machine still lives cannot be told, so its file goes only when
    this process writes the same `stem`.
    """
    for file in folder.glob(".*.partial*"):
        if not (name := PARTIAL.fullmatch(file.name)) or not os.access(file, os.W_OK):
            continue
        here = name["host"] == HOST
        if not psutil.pid_exists(int(name["pid"])) if here else name["stem"] == stem:
            file.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_bytes(text.encode())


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
