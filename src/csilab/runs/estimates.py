"""`estimates=FILE.npz`: the base station's view of each downlink, and each report's size."""

import math
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csilab.channels.base import Split, Stored
from csilab.channels.files.writing import stream_npz
from csilab.console import say
from csilab.data.batches import Batches
from csilab.data.splits import ChannelData
from csilab.errors import InputError
from csilab.experiment.config import Config
from csilab.link import FeedbackLink
from csilab.runs.folder import output_folder, sweep_folder
from csilab.storage import require_disk


def _inputs(data: ChannelData) -> tuple[Batches, NDArray[np.int64], int]:
    """A stored source whole, or a simulator's test split; each sample's place; and the places."""
    if isinstance(data.source, Stored):
        return data.unsplit(data.source.whole()), *data.source.positions()
    test = data.batches(Split.TEST)
    return test, np.arange(len(test.samples)), len(test.samples)


def _shape(link: FeedbackLink, data: ChannelData) -> tuple[int, int, int]:
    return link.codebook.rank, link.system.antennas, data.air.grid.subbands


def estimates_path(config: Config, link: FeedbackLink, data: ChannelData) -> Path | None:
    """Where the estimates go. In a sweep that is each job's own folder."""
    if config["estimates"] is None:
        return None
    path = Path(str(config["estimates"])).expanduser()
    if path.suffix != ".npz":
        raise InputError(f"estimates={path} must end in .npz")
    if sweep_folder():
        path = output_folder() / path.name
    if path.exists() and not _holds_estimates(path):
        raise InputError(f"estimates={path} exists and holds something else: choose another name")
    # Twice, since they are put in order in a temporary file.
    require_disk(
        path, 2 * 8 * _inputs(data)[2] * math.prod(_shape(link, data)), f"estimates={path}"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _holds_estimates(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return set(archive.namelist()) - {"bits.npy"} == {"estimate.npy"}


def write_estimates(path: Path, link: FeedbackLink, data: ChannelData) -> None:
    """Write `estimate` as `[sample, layer, antenna, subband or block]`, and any sizes as `bits`.

    Samples stand as in the input, whatever order they are read in. Dropped ones get zeros.
    """
    batches, places, count = _inputs(data)
    batches = batches.sized_for(link)
    shape, bits = _shape(link, data), np.zeros(count, np.int64)
    size, step = 8 * math.prod(shape), batches.batch_size
    shapes: dict[str, Any] = {"estimate": ((count, *shape), np.complex64)}
    with tempfile.TemporaryFile(dir=path.parent) as spool:
        spool.truncate(count * size)
        for number, (_, report, estimate, *_) in enumerate(batches.map(link, "Writing estimates")):
            rows = places[number * step : (number + 1) * step]
            gaps = np.flatnonzero(np.diff(rows) != 1) + 1
            runs = np.split(estimate.numpy(force=True).astype(np.complex64), gaps)
            for first, run in zip(rows[np.r_[0, gaps]], runs, strict=True):
                spool.seek(int(first) * size)
                spool.write(run.tobytes())
            if report.bits is not None:
                bits[rows], shapes["bits"] = report.bits.numpy(force=True), ((count,), np.int64)

        def chunks() -> Iterator[dict[str, Any]]:
            spool.seek(0)
            for start in range(0, count, step):
                values = np.frombuffer(spool.read(step * size), np.complex64).reshape(-1, *shape)
                yield {"estimate": values, "bits": bits[start : start + step]}

        stream_npz(path, shapes, chunks())
    say(f"Estimates: {path}")
