"""What the benchmarks share: timing, peak memory, and the table's rows."""

import subprocess
import sys
import time
from typing import NamedTuple

import torch

DEVICES = {"CPU": "cpu"} | ({"GPU": "cuda"} if torch.cuda.is_available() else {})


class Row(NamedTuple):
    """One line of the table. Every field is text, with its unit."""

    work: str
    ours: str
    peer: str = ""
    ratio: str = ""


def best_time(function, repeats=3):
    """The shortest of a few wall-clock times, in seconds, after one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        function()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def peak_memory_gb(code):
    """The peak resident memory of a fresh Python process that runs `code`. Needs Linux."""
    # ru_maxrss would start from this process's own size, which a child inherits.
    report = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    done = subprocess.run(
        [sys.executable, "-c", f"{code}\n{report}"], check=True, stdout=subprocess.PIPE, text=True
    )
    return int(done.stdout.split()[-1]) * 1024 / 1e9


def show(rows, header=("Work", "csilab", "Beside", "Ratio")):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |")
