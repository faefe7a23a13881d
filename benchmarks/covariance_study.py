"""The ideal-world tables of docs/covariance.md.

It trains each run that the folder lacks, and scores on fresh drops and on any file given.
"""

import argparse
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import torch
from common import show

from csilab.channels.base import Split
from csilab.channels.urban import UrbanMacro
from csilab.codebooks.nr.rel16 import Rel16
from csilab.codebooks.nr.rel17 import Rel17
from csilab.codebooks.type2 import Type2
from csilab.data.batches import CPU, Batches
from csilab.data.memory import InMemory
from csilab.evaluation.choice import Chooser, Method
from csilab.evaluation.instant import PERFECT, score
from csilab.experiment.build import build_part
from csilab.experiment.config import option
from csilab.link import FeedbackLink
from csilab.metrics.scoring import paired_ratio
from csilab.phy.air import Air, Snr
from csilab.phy.records import Pair
from csilab.phy.system import System
from csilab.reconstructors.lmmse import Lmmse
from csilab.runs import checkpoint
from csilab.runs.jobs import Job
from csilab.selectors.classical import Paired, PlainAntennas, Strongest

ROOT = Path(__file__).resolve().parents[1]
PARSER = argparse.ArgumentParser(description=__doc__)
PARSER.add_argument("folder", type=Path)
PARSER.add_argument("file", nargs="?", help="an .npz of channel pairs of independent users")
FOLDER, PATH = vars(PARSER.parse_args()).values()
FRESH, SEED = 5_120, 2027
PAPER, WIDE = System(), System(horizontal=8, vertical=2, subbands=13)
BEHIND_HEADLINE = f"init={FOLDER / 'headline'} training.selector.epochs=0"
SHORT = "selector=covariance data.train_samples=30720"
RUNS = {
    "headline": "experiment=covariance",
    "seed1": f"{SHORT} seed=1",
    "seed2": f"{SHORT} seed=2",
    "one_pass": f"{SHORT} seed=1 selector.passes=1",
    "refined": f"selector=covariance {BEHIND_HEADLINE} reconstructor=refined",
    "kmeans": f"{SHORT} {BEHIND_HEADLINE} codebook=kmeans",
    "eigenvector": f"selector=covariance {BEHIND_HEADLINE} selector.ue=eigenvector "
    "reconstructor=refined codebook=rel17 codebook.search=eigenvector",
    "wide": f"{SHORT} system.horizontal=8 system.vertical=2 system.subbands=13 "
    "training.selector.epochs=4",
    "cnn": "",
}
FIVE = Snr(5)


def trained(name):
    if not Job(FOLDER / name).finished:
        overrides = [*RUNS[name].split(), f"hydra.run.dir={FOLDER / name}"]
        subprocess.run([sys.executable, ROOT / "train.py", *overrides], check=True)
    return checkpoint.load(FOLDER / name)


def variant(count=32, codebook=None, lmmse=True, selector=None, **keys):
    """The headline network, or one of its fitted baselines, with other ports or another UE."""
    stored = checkpoint.read(FOLDER / "headline")
    values = option("selector", selector) if selector else stored.config["selector"]
    part = build_part(stored.config | {"selector": values | keys}, "selector")
    part.load_state_dict((stored.baselines[selector] if selector else stored.parts)["selector"])
    codebook = codebook or Type2(PAPER, count)
    return FeedbackLink(PAPER, part, codebook, Lmmse() if lmmse else None, count)


@cache
def pairs(source):
    if source == "file":
        with np.load(PATH) as file:
            return Pair(*(torch.from_numpy(file[name]) for name in Pair._fields))
    return UrbanMacro(WIDE if source == "wide" else PAPER).sample(FRESH, SEED)


@cache
def scored(link, source="fresh", snr=FIVE, row="link"):
    air = Air(link.system, snr)
    samples = InMemory(pairs(source), air)
    return score({"link": link}, Batches(samples, air, 0, Split.FILE, CPU), row == PERFECT)[row]


@cache
def baselines(system, search="coherent"):
    """The paper's Type II, `paired` with the link's kind of UE, and the best Rel-16."""
    plain = FeedbackLink(system, Strongest(system), Type2(system))
    codebook = Type2(system) if search == "coherent" else Rel17(system, search=search)
    paired = FeedbackLink(system, Paired(system), codebook)
    offered = (Rel16(system, param_combination=number) for number in range(1, 9))
    within = [each for each in offered if each.max_bits <= plain.codebook.max_bits]
    links = [Method("rel16", FeedbackLink(system, PlainAntennas(), each)) for each in within]
    air = Air(system)
    test = Batches(InMemory(UrbanMacro(system).sample(1), air), air, 0, Split.FILE)
    return plain, paired, Chooser(None, test, 1).best(links).link


def compared(link, source="fresh", snr=FIVE):
    """The drops' sum rates of the link, the paper's Type II and the better conventional link."""
    others = baselines(link.system, "coherent" if link.codebook.coherent else "eigenvector")
    own, plain, *rest = (scored(each, source, snr) for each in (link, *others))
    return [
        each["sum_rate"] for each in (own, plain, max(rest, key=lambda s: s["sum_rate"].mean()))
    ]


def cells(link, *setting):
    own, plain, conventional = compared(link, *setting)
    ratios = ["{:.3f} ± {:.3f}".format(*paired_ratio(own, base)) for base in (plain, conventional)]
    return [f"{own.mean():.2f}", *ratios]


def table(header, rows):
    show(rows, header)
    print(flush=True)


def main():
    runs = {name: trained(name) for name in RUNS}
    link, robust, sources = runs["headline"], runs["eigenvector"], ["fresh", *["file"] * bool(PATH)]
    columns = ["Sum rate", "÷ Type II", "÷ conventional"]
    main_rows = {
        "5 dB": (link, FIVE),
        "−5 dB": (link, Snr(-5)),
        "−15 dB": (link, Snr(-15)),
        "25 dB": (link, Snr(25)),
        "10 ports, 76 bits": (variant(10), FIVE),
        "Rel-17, coherent UE": (variant(codebook=Rel17(PAPER)), FIVE),
        "Rel-17, eigenvector UE, its own ports": (robust, FIVE),
    }
    for source in sources:
        rows = [[name, *cells(each, source, snr)] for name, (each, snr) in main_rows.items()]
        table([f"On {source} drops", *columns], rows)
    named = dict(zip(("The paper's Type II", "`paired`", "Rel-16"), baselines(PAPER), strict=True))
    named |= {"The paper's networks": runs["cnn"], "Covariance ports": link, "Perfect CSI": None}
    rows = []
    for name, each in named.items():
        found = [scored(each or link, s, FIVE, "link" if each else PERFECT) for s in sources]
        worst = np.percentile(found[0]["user_rate"], 5)
        means = [f"{s['sum_rate'].mean():.2f}" for s in found]
        rows.append([name, f"{found[0]['sgcs'].mean():.3f}", f"{worst:.3f}", *means])
    table(["At 5 dB", "SGCS", "Worst 5 % of users", *(f"Sum rate, {s}" for s in sources)], rows)

    eigenvector = Rel17(PAPER, search="eigenvector")
    parts = {
        "The whole link": link,
        "`reconstructor=refined` (short)": runs["refined"],
        "`codebook=kmeans` (short)": runs["kmeans"],
        "`reconstructor=none`": variant(lmmse=False),
        "`selector.weighting=false`": variant(weighting=False),
        "`selector.loading=diagonal`": variant(loading="diagonal"),
        "`selector.loading=none`": variant(loading="none"),
        "`selector.beamforming=dft`": variant(beamforming="dft"),
        "The same, `reconstructor=none`": variant(beamforming="dft", lmmse=False),
        "`seed=1` (short)": runs["seed1"],
        "`seed=2` (short)": runs["seed2"],
        "`seed=1 selector.passes=1` (short)": runs["one_pass"],
        "`selector=periodogram`": variant(selector="periodogram"),
        "`selector=static_eigen`": variant(selector="static_eigen"),
        "Eigenvector UE, ports for a coherent one": variant(codebook=eigenvector),
        "Eigenvector UE, its own ports, `lmmse`": variant(codebook=eigenvector, ue="eigenvector"),
    }
    rows = [[name, *cells(each)] for name, each in parts.items()]
    rows.append(["8 × 2 array, 13 subbands (short)", *cells(runs["wide"], "wide")])
    table(["Link", *columns], rows)


if __name__ == "__main__":
    main()
