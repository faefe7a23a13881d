"""`csilab-inspect`: what a channel file holds, and the overrides that would load it."""

import json
from dataclasses import asdict

from omegaconf import DictConfig

from csilab.channels.files.inspection import DEFAULTS, inspect_file
from csilab.channels.files.overrides import words
from csilab.channels.files.source import ChannelFile
from csilab.console import say
from csilab.errors import InputError
from csilab.experiment.build import build_conditions, build_source
from csilab.experiment.typed import resolved, typed_settings
from csilab.experiment.unread import by_simulation, refuse_unread
from csilab.phy.system import System
from csilab.runs.folder import claim, tidy
from csilab.storage import atomic, write_text


@tidy()
def run(cfg: DictConfig) -> None:
    config = resolved(cfg)
    keys = dict(config["channel"])
    if keys.pop("_target_") != f"{ChannelFile.__module__}.{ChannelFile.__name__}":
        raise InputError(f"channel={config['choices']['channel']} is not a file: take channel=file")
    unknown = keys.keys() - DEFAULTS.keys() or config["system"].keys() - asdict(System()).keys()
    if unknown or keys["path"] is None:
        build_source(config)  # It has the words for both faults.
    refuse_unread(typed_settings(cfg, config["choices"]), by_simulation(config["conditions"]))
    on_blocks = build_conditions(config).resource_blocks
    readings, figure = inspect_file(System(**config["system"]), keys, on_blocks)
    with claim(config) as folder:
        write_text(folder / "readings.json", json.dumps([words(r) for r in readings], indent=1))
        with atomic(folder / "angle_delay.png") as partial:
            figure.savefig(partial, dpi=130)
    say(f"\nThe likeliest reading is drawn in {folder / 'angle_delay.png'}")
