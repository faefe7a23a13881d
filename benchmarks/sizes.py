"""Each feature's samples a second, as one size at a time leaves the default."""

import contextlib
import io
import math
import tempfile
import time
from functools import partial
from pathlib import Path

from common import best_time, show
from links import learned_covariance, periodogram

from csilab.channels.base import Split
from csilab.channels.cdl import ClusteredDelayLine
from csilab.channels.rays import RayModel
from csilab.channels.urban import UrbanMacro
from csilab.cli import keep_freed_memory
from csilab.codebooks.beams.dft import Dft
from csilab.codebooks.beams.kmeans import kmeans
from csilab.codebooks.evcsinet import EvCsiNet
from csilab.codebooks.nr.rel16 import Rel16
from csilab.codebooks.nr.rel17 import Rel17
from csilab.codebooks.nr.type1 import Type1
from csilab.codebooks.type2 import Type2
from csilab.data.splits import ChannelData, Sizes
from csilab.errors import InputError
from csilab.evaluation.instant import score
from csilab.link import FeedbackLink
from csilab.phy.air import Air
from csilab.phy.system import System
from csilab.reconstructors.lmmse import Lmmse
from csilab.reconstructors.residual import Residual
from csilab.selectors.classical import Paired, PlainAntennas, Strongest, Wiener
from csilab.selectors.cnn import CnnSelector
from csilab.storage import digest
from csilab.training.fitting import complete
from csilab.training.objectives import OWN
from csilab.training.schedule import Hardware, Stage

SYSTEMS = {
    "32 antennas × 8 subbands": System(),
    "8 antennas": System(vertical=1),
    "128 antennas": System(horizontal=16),
    "52 subbands": System(subbands=52),
    "4 UE antennas": System(ue_antennas=4),
}
SIMULATORS = {"uma": UrbanMacro, "cdl_c": partial(ClusteredDelayLine, model="C"), "rays": RayModel}
LINKS = {
    "strongest+type2": lambda s: (Strongest(s), Type2(s)),
    "wiener+type2": lambda s: (Wiener(s), Type2(s)),
    "cnn+type2+residual": lambda s: (CnnSelector(s), Type2(s), Residual(s)),
    "paired+rel17": lambda s: (Paired(s), Rel17(s)),
    "paired+evcsinet": lambda s: (Paired(s), EvCsiNet(s)),
    "paired+kmeans": lambda s: (Paired(s), kmeans(s, 32)),
    "antennas+type1": lambda s: (PlainAntennas(), Type1(s)),
    "antennas+rel16": lambda s: (PlainAntennas(), Rel16(s)),
    "antennas+dft": lambda s: (PlainAntennas(), Dft(s, bits=8)),
    "covariance+type2+lmmse": lambda s: (learned_covariance(s), Type2(s), Lmmse()),
    "periodogram+type2+lmmse": lambda s: (periodogram(s), Type2(s), Lmmse()),
}
STAGES = {
    "cnn": ("selector", "cnn+type2+residual", {}),
    "residual": ("reconstructor", "cnn+type2+residual", {}),
    "evcsinet": ("codebook", "paired+evcsinet", {}),
    "covariance": ("selector", "covariance+type2+lmmse", {"batch_size": 128, "optimizer": "muon"}),
}
ELEMENTS = 2**21
"""Channel elements in a run. Networks and covariances take a quarter."""


def samples(system, name):
    slow = any(word in name for word in ("cnn", "covariance", "periodogram"))
    return max(ELEMENTS // (4 if slow else 1) // math.prod(system.sample_shape), 512)


def data(system, count, folder):
    cache = folder / digest(repr(system))
    return ChannelData(UrbanMacro(system), Air(system), Sizes(count, 64, count), cache)


def simulating(name, system, folder):
    count = samples(system, name)
    return count / best_time(lambda: SIMULATORS[name](system).sample(count), 2)


def scoring(name, system, folder):
    link, count = FeedbackLink(system, *LINKS[name](system)), samples(system, name)
    batches = data(system, count, folder).batches(Split.TEST)
    return count / best_time(lambda: score({name: link}, batches), 2)


def training(name, system, folder):
    """The steps of the second epoch."""
    role, link_name, schedule = STAGES[name]
    link, count = FeedbackLink(system, *LINKS[link_name](system)), samples(system, link_name)
    stage, history = Stage(role, [role], OWN[role], epochs=2, **schedule), []
    count -= count % stage.batch_size
    splits, own = data(system, count, folder), folder / str(time.time_ns())
    with contextlib.redirect_stdout(io.StringIO()):
        complete(stage, link, splits, Hardware(), 0, own, history.append)
    return count / history[-1]["seconds"]


def cell(rate, *arguments):
    try:
        return f"{float(f'{rate(*arguments):.3g}'):,.0f}"
    except InputError:
        return ""


def measure():
    keep_freed_memory()
    work = {"Simulate": (simulating, SIMULATORS), "Score": (scoring, LINKS)}
    work["Train"] = training, STAGES
    with tempfile.TemporaryDirectory() as folder:
        return [
            (f"{verb} `{name}`", *(cell(rate, name, s, Path(folder)) for s in SYSTEMS.values()))
            for verb, (rate, names) in work.items()
            for name in names
        ]


if __name__ == "__main__":
    show(measure(), ("Samples a second", *SYSTEMS))
