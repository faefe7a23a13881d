"""Simulated channels on disk, under the identity of all that determines them."""

import functools
import io
import math
import zlib
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray

from csilab.channels.base import Simulator, Split
from csilab.console import counted, say
from csilab.phy.records import Pair
from csilab.storage import atomic, digest, require_disk

CHECKSUM_BYTES = 4


@functools.cache
def _intact(path: Path, size: int, changed_ns: int) -> bool:
    """Whether the file ends in the CRC-32 of the rest. Each state of a file is read once."""
    checksum, left = 0, size - CHECKSUM_BYTES
    with path.open("rb") as file:
        while left > 0 and (chunk := file.read(min(left, 2**20))):
            checksum, left = zlib.crc32(chunk, checksum), left - len(chunk)
        return left == 0 and size > CHECKSUM_BYTES and file.read() == checksum.to_bytes(4)


class CachedSamples:
    """One split of a simulator, generated on first use into `[sample, link, ...]` in a .npy file.

    `stem` is the cache's folder joined with the simulator's identity. The file appears whole or
    not at all, parallel jobs wait for the one that writes it, and a damaged one is made again.
    """

    def __init__(
        self,
        source: Simulator,
        num_samples: int,
        seed: int,
        split: Split,
        stem: Path,
        device: torch.device,
    ) -> None:
        self.source, self.seed, self.split, self.device = source, seed, split, device
        self.shape = (num_samples, 1 + source.has_uplink, *source.system.sample_shape)
        self.path = stem.with_name(f"{digest([stem.name, self.shape, seed, int(split)])}.npy")
        self.what = f"{num_samples:,} {split.name.lower()} samples"
        self.read_before = False
        if not self.path.exists():
            require_disk(self.path, 8 * math.prod(self.shape), f"caching {self.what}")
            self.path.parent.mkdir(parents=True, exist_ok=True)

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, rows: NDArray[np.int64]) -> Pair:
        if not self._whole():
            self._generate()
        elif not self.read_before:
            say(f"Reusing {self.what} from {self.path}")
        self.read_before = True
        # A map of its own for each read, so that the pages read do not stay resident.
        links = torch.from_numpy(np.load(self.path, mmap_mode="r")[rows])
        return Pair(*(link.contiguous() for link in links.unbind(1)))

    def _whole(self) -> bool:
        if not self.path.exists():
            return False
        state = self.path.stat()
        return _intact(self.path, state.st_size, state.st_ctime_ns)

    def _generate(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_suffix(".lock")):
            if self._whole():
                return
            if self.path.exists():
                say(f"{self.path} is damaged, so its {self.what} are simulated again")
            header = io.BytesIO()
            fields = {"descr": "<c8", "fortran_order": False, "shape": self.shape}
            np.lib.format.write_array_header_1_0(header, fields)
            blocks = self.source.generate(
                len(self), self.seed, self.split, self.device, side_by_side=True
            )
            with atomic(self.path) as partial, partial.open("wb") as file:
                file.write(header.getvalue())
                checksum = zlib.crc32(header.getvalue())
                for pair in counted(blocks, len(self), f"Simulating {self.split.name.lower()}"):
                    values = torch.stack([x for x in pair if x is not None], 1).cpu().numpy().data
                    file.write(values)
                    checksum = zlib.crc32(values, checksum)
                file.write(checksum.to_bytes(CHECKSUM_BYTES))
