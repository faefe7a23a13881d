"""What determines a result: the whole config, the code that it names and the files that it reads.

The cache, the stages, a job's folder and the reports all use this one identity. Each of them names
the keys that it leaves out, so a key that nobody has thought about always counts.
"""

import os
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from csilab.experiment.code import code_digest
from csilab.experiment.config import (
    LOCAL_KEYS,
    Config,
    flattened,
    is_own,
    lookup,
    targets,
    under,
)
from csilab.experiment.constructors import target
from csilab.storage import digest, file_digest

CONTENTS = ".contents"
"""Ends the name of what a key stands for: the code of a target, or the data of a file."""

UNREAD = ""

RECORDS = ("choices", "contents", "source", "unread", "trained")
"""What a job adds to its config, beside the settings."""


def contents(config: Config) -> dict[str, str]:
    """A hash of the code of each target, and of each file that the user's own parts are given."""
    found = {"version": version("csilab")}
    for key, name in targets({k: v for k, v in config.items() if k not in RECORDS}):
        group = key.removesuffix("._target_")
        found[key] = code_digest(name, target(group, {"_target_": name}))
        if is_own({"_target_": name}):
            for inner, value in flattened(lookup(config, group, {}), f"{group}."):
                values = value if isinstance(value, list) else [value]
                paths = [Path(each).expanduser() for each in values if isinstance(each, str)]
                if hashes := [
                    h for path in paths for h in _hashes(path, key.startswith("channel"))
                ]:
                    found[inner] = digest(hashes)
    return found


def _hashes(path: Path, folders: bool) -> list[str]:
    """Of a file or, for a source of channels, of each file in a folder. Other text has none."""
    # Unlike Path's own, these tests take text that is too long to be a path.
    if folders and path.parts and os.path.isdir(path):  # noqa: PTH112
        return [file_digest(file) for file in sorted(path.rglob("*")) if file.is_file()]
    return [file_digest(path)] if os.path.isfile(path) else []  # noqa: PTH113


def changed_code(recorded: Config, config: Config) -> list[str]:
    """The user's own targets that both configs name, and whose code is no longer as recorded."""
    then, shared = recorded.get("contents", {}), set(targets(recorded)) & set(targets(config))
    own = [(key, {"_target_": name}) for key, name in shared if is_own({"_target_": name})]
    return [
        n["_target_"]
        for key, n in own
        if then.get(key) not in (None, code_digest(n["_target_"], target(key, n)))
    ]


def identity(config: Config, without: Iterable[str] = ()) -> Config:
    """Each dotted key that determines a job's result, with its value.

    It leaves out `LOCAL_KEYS`, the keys that nothing in the job reads, and those in `without`.
    """
    found = config.get("choices", {}) | dict(
        flattened({key: value for key, value in config.items() if key not in RECORDS})
    )
    found |= {key + CONTENTS: value for key, value in config.get("contents", {}).items()}
    if config.get("source"):
        found[f"channel{CONTENTS}"] = digest(config["source"])
    left_out = (*LOCAL_KEYS, *config.get("unread", ()), *without)
    return {key: value for key, value in found.items() if not under(key, left_out)}


def marked(config: Config) -> Config:
    """The identity, with `UNREAD` for each key that the job has and does not read."""
    return dict.fromkeys(identity(config | {"unread": ()}), UNREAD) | identity(config)


def identity_digest(config: Config, without: Iterable[str] = ()) -> str:
    """A hash of the identity of a stage or a cached split, which jobs with other options share."""
    return digest(identity(config | {"choices": {}, "unread": ()}, without))
