"""The settings and the format version that the project's own files carry."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np

from csilab.channels.base import Source
from csilab.channels.files.formats import Contents
from csilab.channels.files.overrides import Misread
from csilab.errors import InputError
from csilab.phy.system import System

FORMAT_VERSION = 1
# What the axes mean. The rest of a system (users, powers, tilt, cell size) may differ at will.
BINDING = (
    "horizontal",
    "vertical",
    "polarizations",
    "subbands",
    "ue_antennas",
    "downlink_hz",
    "uplink_hz",
    "subcarrier_spacing_hz",
    "resource_blocks_per_subband",
    "horizontal_spacing",
    "vertical_spacing",
)


def entries(source: Source, seed: int) -> dict[str, Any]:
    """What a file holds beside its channels. The settings are JSON, which any tool reads."""
    settings = {
        "system": asdict(source.system),
        "source": type(source).__name__,
        "channel": source.identity(),
        "seed": seed,
        "has_path_loss": source.has_path_loss,
    }
    return {"format_version": FORMAT_VERSION, "settings": json.dumps(settings)}


def stored_settings(contents: Contents) -> dict[str, Any] | None:
    """The settings of a file that the project wrote, and None for any other."""
    version = contents.arrays.get("format_version")
    if version is None or np.prod(version.shape) != 1 or "settings" not in contents.texts:
        return None
    if (number := version.take(np.arange(1), 0).real.item()) > FORMAT_VERSION:
        raise InputError(
            f"{contents.label} has format version {number:g}, and this csilab reads up to "
            f"{FORMAT_VERSION}: upgrade it"
        )
    try:
        settings = json.loads(contents.texts["settings"])
        System(**settings["system"])
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{contents.label} has damaged settings ({error})") from error
    return dict(settings)


def require_same_system(settings: dict[str, Any], system: System, label: str) -> None:
    """Refuse to read a file as another array or band than it was written for."""
    stored = System(**settings["system"])
    keys = [key for key in BINDING if getattr(stored, key) != getattr(system, key)]
    if keys:
        ours = " ".join(f"system.{key}={getattr(system, key)}" for key in keys)
        remedy = {f"system.{key}": getattr(stored, key) for key in keys}
        if system.users > stored.antennas:
            remedy["system.users"] = stored.users
        raise Misread(f"{label} was written for another system than {ours}", [remedy])
