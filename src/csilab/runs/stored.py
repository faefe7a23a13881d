"""`run=DIR`: a stored config as the base, and which changes its weights allow."""

import copy

from csilab.errors import InputError
from csilab.experiment.build import build_link, trained_recipe
from csilab.experiment.config import LOCAL_KEYS, Config, differences, flattened
from csilab.link import ROLES, FeedbackLink
from csilab.runs.checkpoint import Checkpoint, load_part

FREE_SYSTEM_KEYS = (
    "users",
    "ue_antennas",
    "tilt_deg",
    "site_distance_m",
    "power_dbm",
    "ue_power_dbm",
    "noise_figure_db",
)
"""They change the channels or the rates, and nothing that a weight stands for."""

TRAINING_KEYS = ("experiment", "training", "seed")
ARGUMENT_KEYS = {
    "num_ports": "ports.count",
    "oversampling": "ports.oversampling",
    "padding": "padding.mode",
    "criterion": "loss",
    "shortcut_weight": "shortcut.w",
    "system": "system",
}


def overridden(stored: Config, composed: Config, typed: list[str]) -> Config:
    """The stored config, changed only by the typed keys. A typed group is replaced whole."""
    config = copy.deepcopy(stored) | {key: composed[key] for key in (*LOCAL_KEYS, "run")}
    for key in typed:
        if key.split(".")[0] in TRAINING_KEYS:
            raise InputError(f"{key} sets up training, and run={config['run']} is already trained")
    groups = [key for key in typed if key in composed["choices"]]
    if "selector" in groups and composed["choices"]["selector"] != stored["choices"]["selector"]:
        groups.append("reconstructor")
    for group in groups:
        config[group], config["choices"][group] = composed[group], composed["choices"][group]
    for key in typed:
        *parents, name = key.split(".")
        if key in groups or key.split(".")[0] in (*LOCAL_KEYS, "run"):
            continue
        node, value = config, composed
        for parent in parents:
            node, value = node.get(parent, {}), value.get(parent, {})
        if not isinstance(node, dict) or name not in node or name not in value:
            raise InputError(f"{key}={value.get(name)} is not a key of run={config['run']}")
        node[name] = value[name]
    return config


def weights_key(config: Config, role: str) -> Config:
    """All that a part's weights assume, under the keys that users type."""
    assumed = {role: config["choices"][role]}
    for name, value in trained_recipe(config, role).items():
        if name == "system":
            value = {key: item for key, item in value.items() if key not in FREE_SYSTEM_KEYS}
        assumed[f"{role}.{name}" if name in config[role] else ARGUMENT_KEYS[name]] = value
    return assumed


def restore(link: FeedbackLink, config: Config, checkpoint: Checkpoint) -> None:
    """Give each part that learns its stored weights, or refuse what would invalidate them."""
    trained = build_link(checkpoint.config)
    for role in ROLES:
        part = link.parts[role]
        # A trained codebook or reconstructor may give way to one that needs no weights.
        if part.learns or (role == "selector" and trained.selector.learns):
            old, new = weights_key(checkpoint.config, role), weights_key(config, role)
            if changed := differences(old, new):
                raise InputError(
                    f"{changed[0]} does not fit the trained {role} of run={config['run']}"
                )
            load_part(link, role, checkpoint, config["run"])
    if link.reconstructor.learns:
        old, new = (
            {"selector": each["choices"]["selector"]}
            | dict(flattened(each["selector"], "selector."))
            for each in (checkpoint.config, config)
        )
        if changed := [line for line in differences(old, new) if "_target_" not in line]:
            raise InputError(
                f"{changed[0]} does not fit the trained reconstructor of run={config['run']}"
            )
