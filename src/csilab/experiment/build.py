"""From a config to the objects that it names."""

import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import torch
from hydra.utils import get_object

from csilab.channels.base import Source, Stored
from csilab.console import say
from csilab.data.splits import ChannelData, Sizes
from csilab.errors import InputError, check_integer
from csilab.experiment.config import Config, refuse_unknown
from csilab.link import ROLES, FeedbackLink, check_port_count
from csilab.networks.precision import use_full_float32
from csilab.phy.air import Air, Conditions, Snr
from csilab.phy.noise import derived_seed
from csilab.phy.system import System
from csilab.storage import require_memory
from csilab.training.schedule import Hardware

T = TypeVar("T")

WITHOUT_UPLINK = "take selector=antennas codebook=dft, or selector=static in csilab-train"


def construct(key: str, constructor: Callable[..., T], values: Config, /, **more: Any) -> T:
    """Call `constructor` with a group's values, and refuse a key that it does not have."""
    if not isinstance(values, dict):
        raise InputError(f"{key}={values} must be a group of keys")
    parameters = inspect.signature(constructor).parameters
    if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        for name in values.keys() - parameters.keys():
            refuse_unknown(f"{key}.{name}", values[name], parameters)
    for name, parameter in parameters.items():
        starred = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.default is parameter.empty and not starred and name not in values | more:
            raise InputError(f"{key}.{name} is not set, and has no default")
    for name in values.keys() & parameters.keys():
        default = parameters[name].default
        if isinstance(default, tuple) and not _nested_like(values[name], default):
            example = json.dumps(default, default=str).replace('"', "").replace(" ", "")
            raise InputError(f"{key}.{name}={values[name]} must be a list such as {example}")
    return constructor(**values, **more)


def _nested_like(value: Any, example: Any) -> bool:
    if not isinstance(example, tuple) or not example:
        return True
    return isinstance(value, list | tuple) and all(_nested_like(v, example[0]) for v in value)


def target(key: str, node: Config) -> Any:
    """The class or function that a group's `_target_` names."""
    name = node.get("_target_")
    with suppress(ImportError, ValueError):
        if isinstance(name, str) and callable(found := get_object(name)):
            return found
    raise InputError(f"{key}._target_={name} is no class or function that can be imported")


def build_system(config: Config) -> System:
    return construct("system", System, config["system"])


def build_hardware(config: Config) -> tuple[Hardware, torch.device]:
    hardware = construct("trainer", Hardware, config["trainer"])
    gpus = torch.cuda.device_count() if hardware.accelerator != "cpu" else 0
    if (gpus or hardware.accelerator == "cuda") and hardware.devices > gpus:
        raise InputError(
            f"trainer.accelerator={hardware.accelerator} with trainer.devices={hardware.devices} "
            f"needs that many GPUs, and there are {gpus}"
        )
    use_full_float32()
    return hardware, torch.device("cuda" if gpus else "cpu")


def _beamformed(config: Config) -> bool:
    return getattr(target("selector", config["selector"]), "beamformed", True)


def recipe(config: Config, key: str) -> Config:
    """A part's target and all its arguments: its group's, and those it asks for from others."""
    offered = {
        "system": config["system"],
        "num_ports": config["ports"]["count"] if _beamformed(config) else None,
        "oversampling": config["ports"]["oversampling"],
        "padding": config["padding"]["mode"],
        "criterion": config["loss"],
        "shortcut_weight": config["shortcut"]["w"],
    }
    # A codebook sized for other ports than it gets would misstate its bits.
    for name, owner in (("system", "system"), ("num_ports", "ports.count")):
        if name in config[key]:
            raise InputError(f"{key}.{name}={config[key][name]} is not a key: set {owner}")
    asked = inspect.signature(target(key, config[key])).parameters
    return {name: value for name, value in offered.items() if name in asked} | config[key]


def trained_recipe(config: Config, role: str) -> Config:
    """The share of a recipe that the part's weights depend on."""
    free = getattr(target(role, config[role]), "free_keys", ())
    return {name: value for name, value in recipe(config, role).items() if name not in free}


def build(key: str, node: Config) -> Any:
    """The object of a recipe. Its values stay plain data: only `_target_` is ever imported."""
    values = {name: value for name, value in node.items() if name != "_target_"}
    if "system" in values:
        values["system"] = build_system(values)
    if "criterion" in values:
        values["criterion"] = build("loss", values["criterion"])
    return construct(key, target(key, node), values)


def build_source(config: Config) -> Source:
    source = build("channel", config["channel"] | {"system": config["system"]})
    if isinstance(source, Stored):
        for note in source.notes:
            say(note)
    return source


def build_link(config: Config) -> FeedbackLink:
    """The configured link, with first weights that depend on `seed` alone."""
    system, count = build_system(config), config["ports"]["count"]
    check_integer("seed", config["seed"], low=0, high=2**32 - 1)
    if _beamformed(config):
        check_port_count(system, count)
    # Every rotation's beams and interpolation, which baselines need too, in float64 and float32.
    rotations = 16 if min(system.horizontal, system.vertical) > 1 else 4
    array = f"system.horizontal={system.horizontal} with system.vertical={system.vertical}"
    require_memory(72 * rotations * system.elements**2, array)
    build("loss", config["loss"])
    parts = []
    for role in ROLES:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(derived_seed(config["seed"], role))
            parts.append(build(role, recipe(config, role)))
    selector, codebook, reconstructor = parts
    return FeedbackLink(system, selector, codebook, reconstructor, count)


def build_data(config: Config, link: FeedbackLink, device: torch.device) -> ChannelData:
    """The configured channels. Nothing is simulated until a split is read."""
    snr = construct("snr", Snr, config["snr"])
    conditions = construct("conditions", Conditions, config["conditions"])
    sizes = construct("data", Sizes, config["data"])
    source, choices = build_source(config), config["choices"]
    if link.needs_uplink and not source.has_uplink:
        raise InputError(
            f"selector={choices['selector']} needs an uplink, and channel={choices['channel']} "
            f"has none: {WITHOUT_UPLINK}"
        )
    if not isinstance(config["cache"], str | int):
        raise InputError(f"cache={config['cache']} must name a folder")
    air = Air(source.system, snr, conditions, source.has_path_loss)
    return ChannelData(source, air, sizes, Path(str(config["cache"])).expanduser(), device)


def method_name(config: Config) -> str:
    return "+".join(config["choices"][role] for role in ROLES)
