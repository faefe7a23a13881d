"""The tables of docs/decoder.md, the hard table of docs/covariance.md, and the README's figure.

Each row is one `csilab-evaluate`, whose folder is kept, so a second call only prints.
"""

import argparse
import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from common import show

from csilab.metrics.scoring import paired_ratio

ROOT = Path(__file__).resolve().parents[1]
REPORT, MEAN = "antennas+rel16+none", "antennas+rel16+mean_error"
COMMON = "logger=csv baselines=none data.test_samples=10240"
DECODER = "run=builtin:decoder +baselines.report={selector:link,codebook:link}"
WITH_MEAN = (
    "+baselines.mean={selector:link,codebook:link,reconstructor:mean_error,fit_samples:10240}"
)
CHANGES = {
    "As trained": "",
    "No uplink": "reconstructor.uplink=false",
    "No error covariance": "reconstructor.error=false",
    "Neither": "reconstructor.uplink=false reconstructor.error=false",
    "UMi": "channel=umi",
    "CDL-C at 10 dB": "channel=cdl_c snr.downlink_db=10",
    "CDL-C at 25 dB": "channel=cdl_c snr.downlink_db=25",
    "Combination 3": "codebook.param_combination=3",
    "Combination 8": "codebook.param_combination=8",
}


class Study:
    def __init__(self, folder):
        self.folder = folder

    def rates(self, overrides):
        """Each method's sum rate in each drop, with the link's first, and the link's row."""
        job = self.folder / hashlib.sha256(overrides.encode()).hexdigest()[:12]
        if not (job / "metrics.json").exists():
            line = [*f"{COMMON} {overrides}".split(), f"hydra.run.dir={job}"]
            subprocess.run(
                [sys.executable, ROOT / "evaluate.py", *line], check=True, stdout=sys.stderr
            )
        rows = json.loads((job / "metrics.json").read_text())["rows"]
        with np.load(job / "samples.npz") as file:
            return {row["method"]: file[f"{row['method']}/sum_rate"] for row in rows}, rows[0]

    def link(self, overrides):
        return next(iter(self.rates(overrides)[0].values()))

    def decoder(self):
        rows = []
        for name, change in CHANGES.items():
            cells = [name]
            for search in ("joint", "plain"):
                found, _ = self.rates(f"{DECODER} {WITH_MEAN} {change} codebook.search={search}")
                own = next(iter(found.values()))
                cells += [ratio(own, found[REPORT]), ratio(own, found[MEAN])]
            rows.append(cells)
        searches = ("`joint`", "`plain`")
        bases = ("÷ Rel-16", "÷ with mean error")
        show(rows, ["The decoder", *(f"{s} {base}" for s in searches for base in bases)])


def ratio(own, base):
    return "{:.3f} ± {:.3f}".format(*paired_ratio(own, base))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["decoder", "ports", "figure"])
    arguments = parser.parse_args()
    for part in arguments.parts:
        getattr(Study(arguments.folder.absolute()), part)()
