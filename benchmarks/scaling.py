"""Time and memory of the commands at the default sample count and at ten times that."""

import tempfile
import time

from common import Row, peak_memory_gb, show

ONE_EPOCH = ("reconstructor=none", "training.selector.epochs=1")
JOBS = [
    ("simulate", "num_samples", 10_000, ()),
    ("evaluate", "data.test_samples", 5_120, ()),
    ("train", "data.train_samples", 61_440, ONE_EPOCH),
]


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
        return time.perf_counter() - start, peak


def measure():
    rows = []
    for command, key, default, overrides in JOBS:
        small, large = (cost(command, f"{key}={n}", *overrides) for n in (default, 10 * default))
        rows.append(
            Row(
                f"`{' '.join((f'csilab-{command}', f'{key}={10 * default}', *overrides))}`",
                "{:.0f} s, {:.2f} GB".format(*large),
                "{:.0f} s, {:.2f} GB at a tenth of that".format(*small),
                f"{large[0] / small[0]:.1f} × the time",
            )
        )
    return rows


if __name__ == "__main__":
    show(measure())
