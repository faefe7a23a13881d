"""The trained models that ship in the package, which `run=builtin:NAME` takes."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any

from csilab.errors import InputError

PREFIX = "builtin:"
FOLDER = Path(str(files("csilab"))) / "models"


def catalog() -> dict[str, dict[str, Any]]:
    """Each model's command, its training time and the scores that it must give."""
    return tomllib.loads((FOLDER / "models.toml").read_text(encoding="utf-8"))


def model_path(run: str, key: str) -> Path:
    if (name := run.removeprefix(PREFIX)) not in catalog():
        known = ", ".join(PREFIX + each for each in catalog())
        raise InputError(f"{key}={run} is no model that ships with csilab, which has {known}")
    return FOLDER / f"{name}.ckpt"
