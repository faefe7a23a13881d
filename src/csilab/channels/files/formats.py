"""What a .mat, .npy, .npz, .h5 or .pt file holds. Nothing is unpickled."""

import math
import pickle
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
import torch

from csilab.channels.files.arrays import Array, Hdf5, Loaded, Mapped, complex_type, describe
from csilab.channels.files.matfile import check_tags
from csilab.errors import InputError
from csilab.storage import require_memory

NUMERIC_KINDS = "iufc"
UNNAMED = "array"
LISTED_KEYS = 20


@dataclass
class Contents:
    """A file's entries. Names inside a struct, group or dict are joined with `/`."""

    path: Path
    label: str
    """The config key and its value, for messages."""
    arrays: dict[str, Array] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    others: dict[str, str] = field(default_factory=dict)
    """What each entry is that is neither numbers nor text."""

    @property
    def matlab(self) -> bool:
        """MATLAB drops trailing axes of length one."""
        return self.path.suffix.lower() == ".mat"

    def entries(self) -> dict[str, str]:
        """Every name, with what it holds."""
        arrays = {name: describe(array) for name, array in self.arrays.items()}
        return arrays | dict.fromkeys(self.texts, "text") | self.others

    def listing(self) -> str:
        """The entries on one line."""
        entries = [f"{name} ({kind})" for name, kind in self.entries().items()]
        more = f" and {len(entries) - LISTED_KEYS} more" if len(entries) > LISTED_KEYS else ""
        return ", ".join(entries[:LISTED_KEYS]) + more or "nothing"

    def add(self, name: str, value: Any) -> None:
        """File a loaded value, and everything inside it."""
        inside = f"{name}/" if name else ""
        if isinstance(value, torch.Tensor) and value.layout == torch.strided:
            wider = {torch.bfloat16: torch.float32, torch.complex32: torch.complex64}
            self.add(name, value.to(wider.get(value.dtype, value.dtype)).numpy(force=True))
        elif isinstance(value, Mapping | list | tuple):
            for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
                self.add(f"{inside}{key}", item)
        elif isinstance(value, str | int | float):
            self.add(name, np.asarray(value))
        elif not isinstance(value, np.ndarray):
            self.others[name or UNNAMED] = type(value).__name__
        elif value.dtype.kind in NUMERIC_KINDS:
            self.arrays[name or UNNAMED] = Loaded(value)
        elif value.dtype.kind == "U" and value.size == 1:
            self.texts[name] = value.item()
        elif value.dtype.names and value.size == 1:
            self.add(name, {key: value[key].item() for key in value.dtype.names})
        else:
            kind = "struct" if value.dtype.names else value.dtype.name.replace("object", "cell")
            self.others[name] = f"{kind} {list(value.shape)}"


def open_file(path: str | Path, key: str = "channel.path") -> Contents:
    """List a file. `.npy` and HDF5 arrays stay on disk, and the other formats are loaded."""
    label = f"{key}={path}"
    contents = Contents(Path(str(path)).expanduser().absolute(), label)
    suffix = contents.path.suffix.lower()
    if not contents.path.is_file():
        problem = "is a folder, not a file" if contents.path.is_dir() else "does not exist"
        raise InputError(f"{label} {problem}")
    if suffix not in READERS:
        raise InputError(f"{label} must end in one of {', '.join(READERS)}")
    try:
        READERS[suffix](contents)
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{label} cannot be read: {error.strerror}") from error
    except Exception as error:  # On a damaged file each library raises errors of many types.
        cause = str(error).strip().partition("\n")[0].partition(". ")[0] or type(error).__name__
        raise InputError(
            f"{label} is truncated, damaged or not a {suffix} file of plain arrays ({cause})"
        ) from error
    return contents


def _read_npy(contents: Contents) -> None:
    view = np.load(contents.path, mmap_mode="r", allow_pickle=False)
    if not view.shape:
        contents.add(UNNAMED, np.array(view))
    elif view.dtype.kind in NUMERIC_KINDS:
        fortran = not view.flags.c_contiguous
        contents.arrays[UNNAMED] = Mapped(
            contents.path, view.offset, view.shape, view.dtype, fortran
        )
    else:
        contents.others[UNNAMED] = f"{view.dtype.name} {list(view.shape)}"


def _read_npz(contents: Contents) -> None:
    with contents.path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        size = sum(member.file_size for member in archive.zip.infolist())
        require_memory(size, f"{contents.label}, which unlike .npy or .h5 is loaded whole,")
        # NumPy reads as much of a member as its header promises, and so may never reach its CRC.
        if damaged := archive.zip.testzip():
            raise InputError(f"{contents.label} is damaged: {damaged} fails its checksum")
        for name in archive.files:
            try:
                contents.add(name, archive[name])
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                contents.others[name] = "pickled objects, which are never loaded"


def _read_mat(contents: Contents) -> None:
    if h5py.is_hdf5(contents.path):
        _read_hdf5(contents)
        return
    check_tags(contents.path)
    # The list of variables does not tell which are complex, so each counts as if it were.
    variables = scipy.io.whosmat(str(contents.path))
    size = sum(math.prod(shape) * (16 if kind == "double" else 8) for _, shape, kind in variables)
    size = max(size, contents.path.stat().st_size)
    require_memory(size, f"{contents.label}, which unlike a v7.3 file is loaded whole,")
    loaded = scipy.io.loadmat(str(contents.path))
    contents.add("", {name: value for name, value in loaded.items() if not name.startswith("__")})


def _read_hdf5(contents: Contents) -> None:
    def visit(name: str, node: h5py.HLObject) -> None:
        # MATLAB keeps the insides of cells and objects under #refs# and #subsystem#.
        if not isinstance(node, h5py.Dataset) or name.startswith("#"):
            return
        matlab_class = np.asarray(node.attrs.get("MATLAB_class", "")).astype(str).item()
        reverse = contents.matlab or bool(matlab_class)
        dtype = node.dtype
        if dtype.names == ("real", "imag"):
            dtype = complex_type(dtype["real"])
        if node.shape is None or "MATLAB_empty" in node.attrs:
            contents.others[name] = "empty"
        elif matlab_class == "char":
            contents.texts[name] = node[()].astype("<u2").tobytes().decode("utf-16-le", "replace")
        elif h5py.check_string_dtype(dtype) and not node.shape:
            contents.texts[name] = node.asstr(errors="replace")[()]
        elif dtype.kind not in NUMERIC_KINDS or "MATLAB_object_decode" in node.attrs:
            contents.others[name] = matlab_class or dtype.name
        elif not node.shape and not node.dtype.names:
            contents.add(name, np.asarray(node[()]))
        else:
            step = -1 if reverse else 1
            packed = node.chunks[::step] if node.compression else None
            shape = node.shape[::step]
            contents.arrays[name] = Hdf5(contents.path, name, shape, dtype, reverse, packed)

    with h5py.File(contents.path, "r") as file:
        file.visititems(visit)


def _read_torch(contents: Contents) -> None:
    size = contents.path.stat().st_size
    require_memory(size, f"{contents.label}, which unlike .npy or .h5 is loaded whole,")
    try:
        with warnings.catch_warnings(action="ignore"):
            loaded = torch.load(contents.path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{contents.label} is damaged or holds pickled objects, which are never loaded: "
            "save a tensor or a dict of tensors"
        ) from error
    contents.add("", loaded)


READERS: dict[str, Callable[[Contents], None]] = {
    ".mat": _read_mat,
    ".npy": _read_npy,
    ".npz": _read_npz,
    ".h5": _read_hdf5,
    ".hdf5": _read_hdf5,
    ".pt": _read_torch,
    ".pth": _read_torch,
}
