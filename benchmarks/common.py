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


def seconds(function):
    start = time.perf_counter()
    function()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def best_times(*functions, repeats=3):
    """Each one's shortest time, after a call to warm up. They take turns, so that the machine's
    other load meets them alike."""
    rounds = [[seconds(function) for function in functions] for _ in range(repeats + 1)]
    return [min(times) for times in zip(*rounds[1:], strict=True)]


def best_time(function, repeats=3):
    return best_times(function, repeats=repeats)[0]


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
