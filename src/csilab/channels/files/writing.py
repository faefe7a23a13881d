"""Writing channel files atomically, in memory that does not grow with their size."""

import math
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
from numpy.typing import DTypeLike, NDArray

from csilab.channels.base import Source
from csilab.channels.files import matfile, settings
from csilab.errors import InputError, check_integer
from csilab.phy.records import Pair
from csilab.storage import atomic, require_disk

Shapes = Mapping[str, tuple[tuple[int, ...], DTypeLike]]
"""Each array's whole shape and its type."""

Chunks = Iterable[Mapping[str, NDArray[Any]]]
"""The next rows of each array."""


def write_pairs(
    path: str | Path,
    blocks: Iterable[Pair],
    num_samples: int,
    source: Source,
    config: Mapping[str, Any],
) -> Path:
    """Write `num_samples` pairs in the project's layout, as .npz, .mat or .h5 by the extension.

    The file records the config's `channel`, `seed` and `same_draws`.
    Every refusal comes before the first block is drawn. Returns the absolute path.
    """
    check_integer("num_samples", num_samples)
    label, target = f"output={path}", Path(str(path)).expanduser().absolute()
    suffix = target.suffix.lower()
    if suffix not in (".npz", ".mat", ".h5"):
        raise InputError(f"{label} must end in .npz, .mat or .h5")
    if target.exists():
        raise InputError(f"{label} exists already: remove it or choose another name")
    names = ["downlink", "uplink"] if source.has_uplink else ["downlink"]
    shape = (num_samples, *source.system.sample_shape)
    size = 8 * math.prod(shape)
    what = f"{label} with num_samples={num_samples}"
    if suffix == ".mat" and size > matfile.MOST_BYTES:
        raise InputError(
            f"{what} needs {size / 1e9:,.2f} GB for each array, and a .mat file holds "
            f"{matfile.MOST_BYTES / 1e9:.2f} GB: write .h5"
        )
    shapes = dict.fromkeys(names, (shape, np.complex64))
    arrays = ({name: getattr(block, name).numpy(force=True) for name in names} for block in blocks)
    extras = settings.entries(source, config)
    chunks = settings.summed(_checked(shapes, arrays), extras)
    if suffix == ".npz":
        stream_npz(target, shapes, chunks, extras, what)
        return target
    require_disk(target, len(names) * size, what)
    with atomic(target) as temporary:
        if suffix == ".mat":
            matfile.stream_mat(temporary, names, shape, chunks, extras)
        else:
            _stream_hdf5(temporary, shapes, chunks, extras)
    return target


def stream_npz(
    path: str | Path,
    shapes: Shapes,
    chunks: Chunks,
    extras: Mapping[str, Any] | None = None,
    what: str | None = None,
) -> None:
    """Write an .npz whose arrays arrive together, a few rows at a time. It replaces `path`.

    `extras` are small values, written last. `what` names the request if the disk is too small.
    A zip file takes one member at a time, so all but the largest wait in temporary files.
    """
    path = Path(path)
    sizes = {
        key: math.prod(shape) * np.dtype(kind).itemsize for key, (shape, kind) in shapes.items()
    }
    largest, *waiting = sorted(sizes, key=lambda name: -sizes[name])
    require_disk(path, 2 * sum(sizes.values()) - sizes[largest], what or str(path))

    def member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
        return archive.open(f"{name}.npy", "w", force_zip64=True)

    with (
        atomic(path) as temporary,
        zipfile.ZipFile(temporary, "w") as archive,
        ExitStack() as stack,
    ):
        spools: dict[str, IO[bytes]] = {
            name: stack.enter_context(tempfile.TemporaryFile(dir=path.parent)) for name in waiting
        }
        with member(archive, largest) as direct:
            files = {largest: direct, **spools}
            for name, (shape, kind) in shapes.items():
                header = {"descr": np.dtype(kind).str, "fortran_order": False}
                header["shape"] = tuple(map(int, shape))
                np.lib.format.write_array_header_1_0(files[name], header)
            for chunk in _checked(shapes, chunks):
                for name, values in chunk.items():
                    files[name].write(values.tobytes())
        for name, spool in spools.items():
            spool.seek(0)
            with member(archive, name) as file:
                shutil.copyfileobj(spool, file, 1 << 20)
        for name, value in (extras or {}).items():
            with member(archive, name) as file:
                np.lib.format.write_array(file, np.asarray(value), allow_pickle=False)


def _stream_hdf5(path: Path, shapes: Shapes, chunks: Chunks, extras: Mapping[str, Any]) -> None:
    # Through Python's own file a failed write is an OSError, where HDF5's gives a RuntimeError.
    with path.open("w+b") as stream, h5py.File(stream, "w") as file:
        arrays = {name: file.create_dataset(name, *form) for name, form in shapes.items()}
        done = 0
        for chunk in chunks:
            for name, values in chunk.items():
                arrays[name][done : done + len(values)] = values
            done += len(values)
        file.update(extras)


def _checked(shapes: Shapes, chunks: Chunks) -> Iterator[dict[str, NDArray[Any]]]:
    """The chunks in their declared types. A header must never promise other rows than follow."""
    done = dict.fromkeys(shapes, 0)
    for chunk in chunks:
        for name, (shape, _) in shapes.items():
            done[name] += len(chunk[name])
            if chunk[name].shape[1:] != tuple(shape[1:]) or done[name] > shape[0]:
                raise ValueError(f"a chunk of {chunk[name].shape} does not fit {name} {shape}")
        yield {name: np.asarray(chunk[name], kind) for name, (_, kind) in shapes.items()}
    for name, (shape, _) in shapes.items():
        if done[name] != shape[0]:
            raise ValueError(f"{name} got {done[name]} of its {shape[0]} rows")
