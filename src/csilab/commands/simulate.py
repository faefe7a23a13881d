"""`csilab-simulate`: write channel pairs to a file."""

from pathlib import Path

import numpy as np
from omegaconf import DictConfig

from csilab.channels.base import Simulator, Split, Stored
from csilab.channels.files.writing import write_pairs
from csilab.console import counted, say
from csilab.errors import check_integer
from csilab.experiment.build import build_hardware, build_source
from csilab.experiment.config import resolved
from csilab.runs.folder import output_folder, tidy

CHUNK = 1024


@tidy()
def run(cfg: DictConfig) -> None:
    config = resolved(cfg)
    count, seed = config["num_samples"], config["seed"]
    check_integer("num_samples", count)
    check_integer("seed", seed, low=0, high=2**32 - 1)
    source = build_source(config)
    if isinstance(source, Simulator):
        blocks = source.generate(
            count, seed, Split.FILE, build_hardware(config)[1], side_by_side=True
        )
    else:
        assert isinstance(source, Stored)
        samples = source.whole()
        count = min(count, len(samples))
        blocks = (samples.read(np.arange(i, min(i + CHUNK, count))) for i in range(0, count, CHUNK))
    path = Path(str(config["output"] or output_folder() / "pairs.npz")).expanduser()
    write_pairs(path, counted(blocks, count, "Writing"), count, source, seed)
    say(f"Wrote {count:,} samples to {path}")
