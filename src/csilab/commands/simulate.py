"""`csilab-simulate`: write channel pairs to a file."""

from pathlib import Path

from omegaconf import DictConfig

from csilab.channels.files.writing import write_pairs
from csilab.channels.streams import file_blocks
from csilab.console import counted, say
from csilab.experiment.build import build_hardware, build_source
from csilab.experiment.conditions import in_force
from csilab.experiment.typed import resolved, typed_settings
from csilab.experiment.unread import TRAINER_KEYS, by_simulation, by_source, refuse_unread
from csilab.runs.folder import output_folder, tidy


@tidy()
def run(cfg: DictConfig) -> None:
    config = in_force(resolved(cfg))
    source = build_source(config)
    unread = by_source(source) | dict.fromkeys(TRAINER_KEYS, "nothing is trained")
    unread |= by_simulation(config["conditions"])
    refuse_unread(typed_settings(cfg, config["choices"]), unread)
    count, blocks = file_blocks(config, source, build_hardware(config)[1])
    path = Path(str(config["output"] or output_folder() / "pairs.npz")).expanduser()
    write_pairs(path, counted(blocks, count, "Writing"), count, source, config)
    say(f"Wrote {count:,} samples to {path}")
