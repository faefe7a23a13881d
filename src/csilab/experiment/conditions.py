"""How the `conditions` group acts on the other groups, so that one override sets them all."""

from collections.abc import Collection

from csilab.experiment.config import Config, differences, lookup, option, updated
from csilab.phy.conditions import Snr

HARD = "hard"
REPLACED = {
    "snr.db": ("conditions.sounding_budget", Snr.db),
    "snr.csi_rs_db": ("conditions.csi_rs_noise", Snr.csi_rs_db),
    "channel.reciprocity": ("conditions.reciprocity", "shared_powers"),
}
"""Each key that a condition replaces, with that condition and the key's default."""

UE_KEYS = ("codebook.search", "selector.ue")


def yielding(config: Config, typed: Collection[str], composed: bool) -> Config:
    """Switch off each condition that would replace a key which the user has set.

    In a config that is `composed` afresh, a value other than the default counts as set too.
    """
    if "conditions" not in config:
        return config
    ideal, typed = {"conditions": option("conditions", "ideal")}, {*typed}
    typed |= {"snr.db"} if "snr" in typed and config["choices"]["snr"] == "fixed" else set()
    off = [
        condition
        for key, (condition, default) in REPLACED.items()
        if key in typed or (composed and lookup(config, key, default) != default)
    ]
    if "codebook.search" in typed and lookup(config, "codebook.search") == "coherent":
        off.append("conditions.search")
    return updated(config, {key: lookup(ideal, key) for key in off if key not in typed})


def in_force(config: Config, beamformed: bool) -> Config:
    """The config with the reciprocity and the UE that its conditions ask for."""
    reciprocity, search = (lookup(config, f"conditions.{k}") for k in ("reciprocity", "search"))
    changes = {}
    if reciprocity and lookup(config, "channel.reciprocity"):
        changes["channel.reciprocity"] = reciprocity
    if search and beamformed:
        named = lookup(config, "codebook.search")
        search = "eigenvector" if named == "eigenvector" else search
        changes |= {key: search for key in UE_KEYS if lookup(config, key) == "coherent"}
        if lookup(config, "selector.beamforming") == "dft":
            changes.pop("selector.ue", None)
    return updated(config, changes) if changes else config


def hardened(config: Config) -> Config:
    """The same job under `conditions=hard`."""
    choices = config["choices"] | {"conditions": HARD}
    return config | {"conditions": option("conditions", HARD), "choices": choices}


def departures(config: Config) -> list[str]:
    """The keys in which a job's conditions differ from the option that it names."""
    named = config["choices"]["conditions"]
    if named not in ("ideal", HARD):
        return [f"conditions={named}"]
    old, new = (
        {"conditions": each} for each in (option("conditions", named), config["conditions"])
    )
    return [change.partition(" (was")[0] for change in differences(old, new)]
