"""A job's config as plain containers, and what the user typed to make it."""

from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from csilab.errors import InputError

Config = dict[str, Any]

PACKAGED = Path(str(files("csilab.conf")))
LOCAL_KEYS = ("cache", "logger", "trainer", "estimates", "figures")
"""Where and how a job runs. No stored config sets these, and they may change on resume."""


def resolved(cfg: DictConfig) -> Config:
    """The config, with the option taken in each group under `choices`."""
    try:
        config: Any = OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise InputError(f"{error.full_key}: {str(error).splitlines()[0]}") from None
    choices = HydraConfig.get().runtime.choices
    taken = {k: v for k, v in choices.items() if k in config and k not in LOCAL_KEYS}
    return config | {"choices": taken}


def option(group: str, name: str) -> Config:
    """The values of one of the packaged options."""
    values = yaml.safe_load((PACKAGED / group / f"{name}.yaml").read_text(encoding="utf-8"))
    return {key: value for key, value in values.items() if key != "defaults"}


def search_path() -> list[Path]:
    """The folders that the user's config groups come from: ours, and any `--config-dir`."""
    sources = HydraConfig.get().runtime.config_sources if HydraConfig.initialized() else []
    return [PACKAGED, *(Path(source.path) for source in sources if source.schema == "file")]


def typed_keys() -> list[str]:
    """The groups and keys that this job's command line sets."""
    overrides = OverridesParser.create().parse_overrides(list(HydraConfig.get().overrides.task))
    return [override.key_or_group for override in overrides]


def flattened(config: Config, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each dotted key with its value."""
    for key, value in config.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def differences(old: Config, new: Config, prefix: str = "") -> list[str]:
    """Each key whose value differs, as `key=new (was old)`."""
    before, after = dict(flattened(old, prefix)), dict(flattened(new, prefix))
    return [
        f"{key.removeprefix('choices.')}={after.get(key)} (was {before.get(key)})"
        for key in sorted(before | after, key=lambda key: not key.startswith("choices."))
        if before.get(key) != after.get(key)
    ]
