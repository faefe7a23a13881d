"""Files of tensors and plain values, held to their checksums."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from csilab.errors import InputError
from csilab.storage import atomic


def save_tensors(path: Path, values: dict[str, Any]) -> None:
    # Through memory, since torch reports a full disk as a fault of its own.
    torch.save(values, buffer := io.BytesIO())
    with atomic(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def load_tensors(path: Path, remedy: str) -> Any:
    """The values in a file, on the CPU. `remedy` says what to do if the file is damaged."""
    contents = path.read_bytes()
    try:
        # Such a file is a zip archive with a checksum for each member, which torch never checks.
        if zipfile.ZipFile(io.BytesIO(contents)).testzip() is not None:
            raise zipfile.BadZipFile
        return torch.load(io.BytesIO(contents), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(f"{path} holds more than plain data, so it is not opened") from None
    except Exception:
        raise InputError(f"{path} is damaged: {remedy}") from None
