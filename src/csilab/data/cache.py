"""Simulated channels on disk, keyed by all that determines them."""

import io
import math
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray

from csilab.channels.base import Simulator, Split
from csilab.console import counted
from csilab.phy.records import Pair
from csilab.storage import atomic, digest, require_disk

LAYOUT_VERSION = 1


class CachedSamples:
    """One split of a simulator, generated on first use into `[sample, link, ...]` in a .npy file.

    The file appears whole or not at all, and parallel jobs wait for the one that writes it.
    """

    def __init__(
        self,
        source: Simulator,
        num_samples: int,
        seed: int,
        split: Split,
        folder: Path,
        device: torch.device,
    ) -> None:
        self.source, self.seed, self.split, self.device = source, seed, split, device
        self.shape = (num_samples, 1 + source.has_uplink, *source.system.sample_shape)
        stream = [source.identity(), source.block_size, seed, int(split)]
        key = digest([LAYOUT_VERSION, self.shape, *stream])
        self.path = folder / f"{key}.npy"
        header, fields = io.BytesIO(), {"descr": "<c8", "fortran_order": False, "shape": self.shape}
        np.lib.format.write_array_header_1_0(header, fields)
        self.header = header.getvalue()
        self.size = len(self.header) + 8 * math.prod(self.shape)
        if not self._whole():
            what = f"caching {num_samples:,} {split.name.lower()} samples"
            require_disk(self.path, self.size, what)
            folder.mkdir(parents=True, exist_ok=True)

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, rows: NDArray[np.int64]) -> Pair:
        if not self._whole():
            self._generate()
        # A map of its own for each read, so that the pages read do not stay resident.
        links = torch.from_numpy(np.load(self.path, mmap_mode="r")[rows])
        return Pair(*(link.contiguous() for link in links.unbind(1)))

    def _whole(self) -> bool:
        """A copy of the folder that was cut short leaves a file with less than its samples."""
        return self.path.exists() and self.path.stat().st_size == self.size

    def _generate(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_suffix(".lock")):
            if self._whole():
                return
            for left_by_a_killed_job in self.path.parent.glob(f".{self.path.stem}.*"):
                left_by_a_killed_job.unlink()
            blocks = self.source.generate(
                len(self), self.seed, self.split, self.device, side_by_side=True
            )
            with atomic(self.path) as partial, partial.open("wb") as file:
                file.write(self.header)
                for pair in counted(blocks, len(self), f"Simulating {self.split.name.lower()}"):
                    links = [link for link in pair if link is not None]
                    file.write(torch.stack(links, 1).cpu().numpy().data)
