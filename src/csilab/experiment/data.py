"""The channels that a config names, with the cache under their identity."""

from dataclasses import asdict
from pathlib import Path

import torch

from csilab.data.splits import ChannelData, Sizes
from csilab.errors import InputError
from csilab.experiment.build import build_air, build_source
from csilab.experiment.conditions import in_force
from csilab.experiment.config import Config, is_own
from csilab.experiment.constructors import construct
from csilab.experiment.identity import contents, identity_digest
from csilab.phy.system import NOT_IN_CHANNELS


def build_data(config: Config, device: torch.device) -> ChannelData:
    """The configured channels. Nothing is simulated until a split is read."""
    sizes, source = construct("data", Sizes, config["data"]), build_source(config)
    if not isinstance(config["cache"], str | int):
        raise InputError(f"cache={config['cache']} must name a folder")
    own = {"system": asdict(source.system), "channel": in_force(config)["channel"]}
    # A simulator of the user's own may read any key.
    without = [] if is_own(own) else [f"system.{key}" for key in NOT_IN_CHANNELS]
    name = identity_digest(own | {"contents": contents(own)}, without)
    cache = Path(str(config["cache"])).expanduser() / name
    return ChannelData(source, build_air(config, source), sizes, cache, device)
