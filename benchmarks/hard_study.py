"""The table of docs/decoder.md, and the hard table of docs/covariance.md.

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
REL16, HARD = "antennas+rel16+none", "conditions=hard"
COMMON = "logger=csv data.test_samples=5120 " + " ".join(
    f"baselines.{name}=null"
    for name in ("strongest", "paired", "static", "wiener", "oracle", "oracle_downlink")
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
ALONE = "baselines.no_reconstructor=null baselines.periodogram=null baselines.static_eigen=null"
LEARNED_COUNTS = (24, 12)


class Study:
    def __init__(self, folder):
        self.folder = folder

    def rates(self, overrides, command="evaluate", name=None):
        """Each method's sum rate in each drop, with the link's first."""
        job = self.folder / (name or hashlib.sha256(overrides.encode()).hexdigest()[:12])
        if not (job / "metrics.json").exists():
            line = [
                ROOT / f"{command}.py",
                *f"{COMMON} {overrides}".split(),
                f"hydra.run.dir={job}",
            ]
            subprocess.run([sys.executable, *line], check=True, stdout=sys.stderr)
        rows = json.loads((job / "metrics.json").read_text())["rows"]
        with np.load(job / "samples.npz") as file:
            return {row["method"]: file[f"{row['method']}/sum_rate"] for row in rows}

    def decoder(self):
        rows = []
        for name, change in CHANGES.items():
            found = self.rates(f"run=builtin:decoder {change}")
            best, cells = found.get(f"{REL16} (rel16)", found[REL16]), [name]
            for end in ("", " (plain)"):
                own, mean = (
                    found.get(f"antennas+rel16+{r}{end}") for r in ("decoder", "mean_error")
                )
                cells += [ratio(own, found[REL16 + end]), "" if mean is None else ratio(own, mean)]
            rows.append([*cells, ratio(found["antennas+rel16+decoder"], best)])
        titles = [f"`{s}` ÷ {b}" for s in ("joint", "plain") for b in ("its report", "mean error")]
        show(rows, ["The decoder", *titles, "`joint` ÷ the best Rel-16"])

    def ports(self):
        best = self.rates("run=builtin:decoder ")[REL16]
        fixed = f"run=builtin:covariance {HARD} codebook=rel17 {ALONE} baselines.rel16=null"
        found = {
            "Ports for a coherent UE, 32": self.rates(f"{fixed} selector.ue=coherent"),
            "With a reference port, 32": self.rates(f"{fixed} selector.ue=eigenvector"),
        }
        found |= {
            f"Tilted ports, {n}": self.rates(f"{fixed} ports.count={n}") for n in (32, 24, 16)
        }
        for count in LEARNED_COUNTS:
            line = f"experiment=hard_ports ports.count={count} {ALONE} baselines.rel16=null"
            found[f"Tilted ports, {count}, with a decoder"] = self.rates(line, "train", f"p{count}")
        first, second = (self.folder / f"p{count}" for count in LEARNED_COUNTS)
        for name, others in (
            ("24 or 12 ports", second),
            ("Those, or `builtin:decoder`", f"{second},builtin:decoder"),
        ):
            found[name] = self.rates(f"run={first} alternatives=[{others}]")
        rows = []
        for name, rates in found.items():
            own = next(iter(rates))
            rows.append([name, *(ratio(rates[own + end], best) for end in ("", " (eigenvector)"))])
        show(rows, ["Sum rate ÷ the best Rel-16", "`timed` UE", "`eigenvector` UE"])


def ratio(own, base):
    return "{:.3f} ± {:.3f}".format(*paired_ratio(own, base))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["decoder", "ports"])
    arguments = parser.parse_args()
    for part in arguments.parts:
        getattr(Study(arguments.folder.absolute()), part)()
