"""Time and memory of the commands as the sample count grows."""

import tempfile
import time

from common import peak_memory_gb, show

ONE_EPOCH = ("reconstructor=none", "training.selector.epochs=1", "hard_column=false")
JOBS = [
    ("simulate", "num_samples", 10_000, ()),
    ("evaluate", "data.test_samples", 5_120, ("hard_column=false",)),
    ("train", "data.train_samples", 61_440, ONE_EPOCH),
]
HEADER = ("Command", "N = 1,000", "The default N", "Ten times that", "N = 1,000,000")


def cost(command, *overrides):
    """From an empty cache, start-up included."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = [command, *overrides, "trainer.accelerator=cpu", "hydra.run.dir=run"]
        start = time.perf_counter()
        peak = peak_memory_gb(
            f"import os, sys\nfrom csilab import cli\nos.chdir({folder!r})\n"
            f"os.environ |= dict(CSILAB_CACHE='cache', WANDB_MODE='offline')\n"
            f"sys.argv = {arguments!r}\ncli.{command}()"
        )
        return f"{time.perf_counter() - start:.1f} s, {peak:.2f} GB"


def measure():
    return [
        (
            f"`{' '.join((f'csilab-{command}', f'{key}=N', *overrides))}`",
            *(
                cost(command, f"{key}={n}", *overrides)
                for n in (1000, default, 10 * default, 10**6)
            ),
        )
        for command, key, default, overrides in JOBS
    ]


if __name__ == "__main__":
    show(measure(), HEADER)
