"""The tables of TR 38.901 V16.1."""

import functools
import tomllib
from importlib.resources import files
from typing import Any


@functools.cache
def read_table(name: str) -> dict[str, Any]:
    """The contents of `name`.toml. Callers share the result, and must not change it."""
    return tomllib.loads((files(__name__) / f"{name}.toml").read_text(encoding="utf-8"))
