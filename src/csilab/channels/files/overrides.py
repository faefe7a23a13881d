"""Refusals that know their remedy, as overrides that can be pasted into a shell."""

import re
import shlex
from collections.abc import Sequence
from typing import Any

from csilab.errors import InputError

Overrides = dict[str, Any]
"""Config keys, such as `channel.axes`, with their values."""

WORD = re.compile(r"[A-Za-z_/][\w./-]*|\.\.?/[\w./-]+|\d+-\d+", re.ASCII)
KEYWORDS = ("null", "true", "false", "inf", "nan")


class Misread(InputError):
    """A file that does not load as asked. Each of `remedies` gets past this refusal."""

    def __init__(self, problem: str, remedies: Sequence[Overrides] = (), caveat: str = "") -> None:
        lead = "try" if len(remedies) == 1 else "choose one:"
        advice = f"; {lead} {' | '.join(map(command_line, remedies))}" if remedies else ""
        super().__init__(problem + advice + caveat)
        self.problem = problem
        self.remedies = list(remedies)


def words(overrides: Overrides) -> list[str]:
    """The overrides as a command's arguments, quoted for Hydra's grammar."""
    return [f"{key}={_for_hydra(value)}" for key, value in overrides.items()]


def command_line(overrides: Overrides) -> str:
    """The overrides as they are typed into a POSIX shell."""
    return " ".join(map(_for_shell, words(overrides)))


def _for_hydra(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_for_hydra, value))}]"
    if not isinstance(value, str):
        return "null" if value is None else str(value).lower()
    if WORD.fullmatch(value) and value.lower() not in KEYWORDS:
        return value
    # Inside quotes, Hydra takes a backslash as an escape only where a quote follows.
    escaped = re.sub(r"(\\*)('|$)", lambda m: 2 * m[1] + ("\\'" if m[2] else ""), value)
    return f"'{escaped}'"


def _for_shell(word: str) -> str:
    if "'" in word and not set(word) & set('"$`\\!'):
        return f'"{word}"'
    return shlex.quote(word)
