"""A job's config as plain containers, and what the user typed to make it."""

import difflib
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any, NoReturn

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from csilab.errors import InputError

Config = dict[str, Any]

PACKAGED = Path(str(files("csilab.conf")))
LOCAL_KEYS = ("cache", "logger", "trainer", "estimates", "figures")
"""Where and how a job runs. No stored config sets these, and they may change on resume."""

PLAIN_GROUPS = ("ports", "padding", "shortcut", "logger", "training")
"""The groups that are read key by key, and handed to no constructor."""


def resolved(cfg: DictConfig) -> Config:
    """The config, with the option taken in each group under `choices`."""
    try:
        config: Any = OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise InputError(f"{error.full_key}: {str(error).splitlines()[0]}") from None
    choices = HydraConfig.get().runtime.choices
    _check_added(config, choices)
    taken = {k: v for k, v in choices.items() if k in config and k not in LOCAL_KEYS}
    return config | {"choices": taken}


def refuse_unknown(key: str, value: Any, known: Iterable[str]) -> NoReturn:
    """Refuse a dotted key whose last name is none of `known`."""
    group, _, name = key.rpartition(".")
    close = difflib.get_close_matches(name, list(known), n=1)
    hint = f"; did you mean {group}.{close[0]}?" if close else ""
    raise InputError(f"{key}={value} is not a key of {group}{hint}")


def _check_added(config: Config, groups: Iterable[str]) -> None:
    """Refuse a `+key=` that nothing would read. Constructors refuse those of the other groups."""
    command = PACKAGED / f"{HydraConfig.get().job.config_name}.yaml"
    for override in _overrides():
        if not (override.is_add() or override.is_force_add()) or not command.is_file():
            continue
        key, value = override.key_or_group, override.get_value_string()
        root, *names = key.split(".")
        if root not in (known := [*groups, *_keys(command)]):
            close = difflib.get_close_matches(root, known, n=1)
            hint = f"; did you mean {'.'.join([close[0], *names])}?" if close else ""
            raise InputError(f"{key}={value} is not a key of this command{hint}")
        if root in PLAIN_GROUPS and names:
            known = [name for file in (PACKAGED / root).glob("*.yaml") for name in _keys(file)]
            if names[0] not in known:
                refuse_unknown(f"{root}.{names[0]}", config[root][names[0]], known)


def _keys(file: Path) -> set[str]:
    return yaml.safe_load(file.read_text(encoding="utf-8")).keys() - {"defaults", "hydra"}


def option(group: str, name: str) -> Config:
    """The values of one of the packaged options."""
    values = yaml.safe_load((PACKAGED / group / f"{name}.yaml").read_text(encoding="utf-8"))
    return {key: value for key, value in values.items() if key != "defaults"}


def search_path() -> list[Path]:
    """The folders that the user's config groups come from: ours, and any `--config-dir`."""
    sources = HydraConfig.get().runtime.config_sources if HydraConfig.initialized() else []
    return [PACKAGED, *(Path(source.path) for source in sources if source.schema == "file")]


def _overrides() -> list[Override]:
    return OverridesParser.create().parse_overrides(list(HydraConfig.get().overrides.task))


def typed_keys() -> list[str]:
    """The groups and keys that this job's command line sets."""
    return [override.key_or_group for override in _overrides()]


def flattened(config: Config, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each dotted key with its value."""
    for key, value in config.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def targets(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each `_target_` at any depth, in groups and in lists, with its dotted key."""
    if isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            if key == "_target_":
                yield f"{prefix}{key}", value
            yield from targets(value, f"{prefix}{key}.")


def read_yaml(file: Path) -> Any:
    try:
        return yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not valid YAML: {str(error).splitlines()[0]}") from None


def differences(old: Config, new: Config, prefix: str = "") -> list[str]:
    """Each key whose value differs, as `key=new (was old)`."""
    before, after = dict(flattened(old, prefix)), dict(flattened(new, prefix))
    return [
        f"{key.removeprefix('choices.')}={after.get(key)} (was {before.get(key)})"
        for key in sorted(before | after, key=lambda key: not key.startswith("choices."))
        if before.get(key) != after.get(key)
    ]
