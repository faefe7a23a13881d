"""`make bench`: run the benchmarks, or those named, and write their tables into docs/speed.md."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import torch

HERE = Path(__file__).resolve().parent
PAGE = HERE.parent / "docs/speed.md"
MARKED = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def hardware():
    """Needs Linux."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name, vectors = (
        model[1] if model else platform.machine(),
        torch.backends.cpu.get_cpu_capability(),
    )
    parts = [f"{os.cpu_count()} cores of {name} with {vectors}"]
    parts += [torch.cuda.get_device_name()] if torch.cuda.is_available() else []
    return ", ".join([*parts, f"torch {torch.__version__}"])


def main(wanted):
    names = [match[2] for match in MARKED.finditer(PAGE.read_text())]
    if unknown := set(wanted) - set(names):
        sys.exit(f"{', '.join(unknown)}: the benchmarks are {', '.join(names)}")
    for name in wanted or names:
        # Each in a process of its own, so that none inherits another's threads or memory.
        command = [sys.executable, HERE / f"{name}.py"]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        rows = [line for line in output.splitlines() if line.startswith("|")]
        table = "\n".join([*rows, "", f"`make bench ARGS={name}`, on {hardware()}.", ""])
        print(table, flush=True)

        def replace(match, name=name, table=table):
            return match[1] + table + match[3] if match[2] == name else match[0]

        PAGE.write_text(MARKED.sub(replace, PAGE.read_text()))


if __name__ == "__main__":
    main(sys.argv[1:])
