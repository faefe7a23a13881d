"""The one exception for bad input, and the checks that raise it."""

import difflib
import math
from collections.abc import Collection, Iterable
from typing import Any, NoReturn


class InputError(ValueError):
    """A setting or a file that cannot be used. The commands print it without a traceback."""


def check_integer(key: str, value: Any, low: int = 1, high: int | None = None) -> None:
    """Refuse a setting that is not a whole number from `low` to `high`."""
    whole = isinstance(value, int) and not isinstance(value, bool)
    if not whole or value < low or (high is not None and value > high):
        bounds = f"of at least {low}" if high is None else f"from {low} to {high}"
        raise InputError(f"{key}={value} must be a whole number {bounds}")


def check_seed(key: str, value: Any) -> None:
    check_integer(key, value, low=0, high=2**32 - 1)


def check_number(
    key: str, value: Any, low: float = -math.inf, high: float = math.inf, *, positive: bool = False
) -> None:
    """Refuse a setting that is not a finite number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise InputError(f"{key}={value} must be a finite number")
    if positive and value <= 0:
        raise InputError(f"{key}={value} must be above 0")
    if not low <= value <= high:
        raise InputError(f"{key}={value} must lie from {low:g} to {high:g}")


def refuse_unknown(key: str, value: Any, known: Iterable[str]) -> NoReturn:
    """Refuse a dotted key whose last name is none of `known`."""
    group, _, name = key.rpartition(".")
    close = difflib.get_close_matches(name, list(known), n=1)
    hint = f"; did you mean {group}.{close[0]}?" if close else ""
    raise InputError(f"{key}={value} is not a key of {group}{hint}")


def check_choice(key: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a setting that is none of `choices`."""
    if value not in list(choices):
        raise InputError(f"{key}={value} must be one of {', '.join(map(str, choices))}")
