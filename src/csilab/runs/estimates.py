"""`estimates=FILE.npz`: the base station's view of each downlink, and each report's size."""

import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from csilab.channels.files.writing import stream_npz
from csilab.errors import InputError
from csilab.link import FeedbackLink
from csilab.phy.storage import require_disk
from csilab.runs.config import Config
from csilab.runs.folder import output_folder, sweep_folder
from csilab.training.data import InOrder
from csilab.training.progress import counted, say


def estimates_path(config: Config, link: FeedbackLink, count: int) -> Path | None:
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
    size = 8 * count * link.codebook.rank * math.prod(link.system.sample_shape[1:])
    require_disk(path, size, f"estimates={path}")
    return path


def _holds_estimates(path: Path) -> bool:
    return zipfile.is_zipfile(path) and "estimate.npy" in zipfile.Path(path).root.namelist()


@torch.no_grad()
def write_estimates(
    path: Path, link: FeedbackLink, batches: InOrder, positions: tuple[Any, int] | None
) -> None:
    """Write `estimate` as `[sample, layer, antenna, subband]`, and `bits`.

    `positions` places the samples in an input that had others dropped, which get zeros.
    """
    kept, count = positions or (np.arange(len(batches.samples)), len(batches.samples))
    shape = (link.codebook.rank, *link.system.sample_shape[1:])

    def chunks() -> Iterator[dict[str, Any]]:
        done = written = 0
        for batch in counted(batches, len(kept), "Writing estimates"):
            _, report, estimate = link(batch)
            rows = kept[done : done + len(estimate)] - written
            done += len(estimate)
            length = count - written if done == len(kept) else int(rows[-1]) + 1
            chunk = {
                "estimate": np.zeros((length, *shape), np.complex64),
                "bits": np.zeros(length, np.int64),
            }
            chunk["estimate"][rows] = estimate.resolve_conj().cpu().numpy()
            if report.bits is not None:
                chunk["bits"][rows] = report.bits.cpu().numpy()
            written += length
            yield chunk

    shapes = {"estimate": ((count, *shape), np.complex64), "bits": ((count,), np.int64)}
    stream_npz(path, shapes, chunks())
    say(f"Estimates: {path}")
