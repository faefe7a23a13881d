"""A 4 GB .npy and a 4 GB .h5 file through `csilab-evaluate`. Needs 4 GB in TMPDIR."""

import json
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from common import Row, peak_memory_gb, show

BLOCK, BLOCKS, SAMPLE = 1000, 1000, (1, 64, 8)
SHAPE = (BLOCK * BLOCKS, *SAMPLE)


def blocks():
    """One draw at a new scale each time: no two samples are equal, and the writing is quick."""
    parts = np.random.default_rng(0).standard_normal((BLOCK, *SAMPLE, 2), np.float32)
    return (parts.view(np.complex64)[..., 0] * (1 + block) for block in range(BLOCKS))


def write(path):
    if path.suffix == ".npy":
        with path.open("wb") as file:
            header = {"descr": "<c8", "fortran_order": False, "shape": SHAPE}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(block.data for block in blocks())
    else:
        with h5py.File(path, "w") as file:
            array = file.create_dataset("H", SHAPE, np.complex64)
            for index, block in enumerate(blocks()):
                array[index * BLOCK : (index + 1) * BLOCK] = block


def evaluate(suffix):
    with tempfile.TemporaryDirectory() as name:
        path, folder = Path(name) / f"channels{suffix}", Path(name) / "run"
        write(path)
        arguments = [
            *("csilab-evaluate", "channel=file", f"channel.path='{path}'", "codebook.bits=4"),
            *("system.horizontal=64", "system.vertical=1", "system.polarizations=1"),
            *("selector=antennas", "codebook=dft", "trainer.accelerator=cpu"),
            f"hydra.run.dir='{folder}'",
        ]
        start = time.perf_counter()
        peak = peak_memory_gb(
            f"import sys\nfrom csilab.cli import evaluate\nsys.argv = {arguments!r}\nevaluate()"
        )
        seconds = time.perf_counter() - start
        scored = json.loads((folder / "metrics.json").read_text())["samples"]
        work = f"Evaluate a {path.stat().st_size / 1e9:.1f} GB {suffix} file, {scored:,} samples"
        return Row(work, f"{peak:.2f} GB of memory, {seconds:.0f} s")


def measure():
    return [evaluate(".npy"), evaluate(".h5")]


if __name__ == "__main__":
    show(measure())
