"""Each kernel's gain on a whole command or call, with its plain reference swapped in.

With arguments, this file is `csilab-train` with the kernel that the first one names swapped out.
"""

import functools
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from common import seconds, show
from links import learned_covariance

from csilab import cli
from csilab.channels.urban import UrbanMacro
from csilab.codebooks.nr.rel16 import Rel16
from csilab.codebooks.type2 import Type2
from csilab.kernels import alignment, factorization, largest, nearest, parallel, products, rows
from csilab.kernels.convolution import PaddedConv
from csilab.kernels.spectrum import BeamPowers
from csilab.link import FeedbackLink
from csilab.phy.system import System
from csilab.reconstructors.lmmse import Lmmse
from csilab.runs.api import evaluate
from csilab.selectors.classical import PlainAntennas, Strongest

KERNELS = {
    "parallel": (parallel, "map_batches"),
    "largest": (largest, "best_candidate", "top_indices"),
    "spectrum": (BeamPowers, "forward"),
    "rows": (rows, "energy", "lookup"),
    "products": (products, "linear"),
    "convolution": (PaddedConv, "forward"),
    "factorization.leading": (factorization, "leading"),
    "factorization.solve_and_logdet": (factorization, "solve_and_logdet"),
    "alignment": (alignment, "align"),
    "nearest": (nearest, "largest_gain", "least_distance"),
}
NETWORK = "data.train_samples=10240 data.test_samples=640 reconstructor=none training.selector"
COMMANDS = {
    "the CNN in float32": (
        f"{NETWORK}.epochs=2 trainer.mixed_precision=false",
        ["convolution", "products"],
    ),
    "the covariance network": (
        f"{NETWORK}.epochs=2 data.val_samples=640 selector=covariance",
        ["factorization.solve_and_logdet"],
    ),
    "256 K-means beams": (
        "selector=antennas codebook=kmeans codebook.bits=8 data.train_samples=10240",
        ["nearest"],
    ),
}


@contextmanager
def swapped(kernel):
    """Put the kernel's references in its place, in every module that has imported it too."""
    owner, *names = KERNELS[kernel]
    modules = [module for name, module in sys.modules.items() if name.startswith("csilab.")]
    with ExitStack() as stack:
        for name in names:
            fast, reference = getattr(owner, name), getattr(owner, f"{name}_reference")
            for holder in (owner, *modules):
                if vars(holder).get(name) is fast:
                    stack.enter_context(patch.object(holder, name, reference))
        yield


def compared(work, kernels, times):
    fast, *plain = times
    return [
        (f"`{kernel}`", work, f"{fast:.3g} s", f"{slow:.3g} s", f"{slow / fast:.2f} ×")
        for kernel, slow in zip(kernels, plain, strict=True)
    ]


def evaluation(name, link, samples, kernels, repeats):
    run = functools.partial(evaluate, link, UrbanMacro(link.system).sample(samples))

    def without(kernel):
        with swapped(kernel):
            return seconds(run)

    rounds = [[seconds(run), *map(without, kernels)] for _ in range(repeats)]
    times = [min(each) for each in zip(*rounds, strict=True)]
    return compared(f"`evaluate`: {name}, {samples:,} samples", kernels, times)


def training(name, overrides, kernels):
    """From an empty cache, with start-up and the baselines, and with no hard columns."""

    def run(kernel):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, __file__, kernel, *overrides.split(), "logger=csv"]
            command.append("hard_column=false")
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE)

    times = [seconds(functools.partial(run, kernel)) for kernel in ("none", *kernels)]
    return compared(f"`csilab-train`: {name}", kernels, times)


def measure():
    cli.keep_freed_memory()
    system = System()
    type2 = FeedbackLink(system, Strongest(system), Type2(system))
    covariance = FeedbackLink(system, learned_covariance(system), Type2(system), Lmmse())
    rel16 = FeedbackLink(system, PlainAntennas(), Rel16(system))
    return [
        *evaluation(
            "Type II", type2, 10_000, ["parallel", "largest", "spectrum", "rows", "products"], 8
        ),
        *evaluation(
            "covariance ports", covariance, 2_920, ["products", "factorization.leading"], 3
        ),
        *evaluation("Rel-16", rel16, 5_000, ["alignment"], 3),
        *(row for name, command in COMMANDS.items() for row in training(name, *command)),
    ]


if __name__ == "__main__":
    if len(sys.argv) == 1:
        show(measure(), ("Kernel", "Work", "With it", "With its reference", "Gain"))
    else:
        kernel = sys.argv.pop(1)
        with swapped(kernel) if kernel in KERNELS else ExitStack():
            cli.train()
