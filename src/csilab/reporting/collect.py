"""Finds the jobs under some folders, and those that should be there and are not."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import yaml

from csilab.errors import InputError
from csilab.runs.jobs import CONFIG, JOB_COMMANDS, PLAN, Job
from csilab.runs.sweep import Planned, Sweep


class Collection(NamedTuple):
    """`swept` has each job's typed values, and `missing` a line for each job with no result."""

    jobs: list[Job]
    swept: dict[Path, dict[str, str]]
    missing: list[str]


def _walk(folder: Path) -> Iterator[Planned]:
    if (folder / PLAN).exists():
        yield from Sweep(folder).jobs()
    if (folder / CONFIG).exists():
        yield Planned(Job(folder), {}, None)
        return
    children = [path for path in folder.iterdir() if path.is_dir() and not path.is_symlink()]
    for child in sorted(children, key=lambda path: (len(path.name), path.name)):
        if child.name not in ("stages", "wandb") and not child.name.startswith("."):
            yield from _walk(child)


def _fault(planned: Planned) -> str | None:
    """Why a job has no result: None if it has one, and "" if the folder is no job's."""
    job, failure = planned.job, planned.error and f"failed: {planned.error}"
    if not (job.folder / CONFIG).exists():
        return failure or "has not started"
    try:
        if not isinstance(job.config, dict) or job.config.get("command") not in JOB_COMMANDS:
            return ""
        if not job.finished:
            return failure or "has not finished"
        return None if job.rows[0]["method"] and job.config["choices"] else "is damaged"
    except (OSError, ValueError, LookupError, TypeError, yaml.YAMLError):
        return "is damaged"


def collect(folders: list[Path]) -> Collection:
    """Every `train` and `evaluate` job in or below `folders`."""
    found: dict[Path, Planned] = {}
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"runs={folder} is not a folder")
        for planned in _walk(folder):
            found.setdefault(planned.job.folder.resolve(), planned)
    collection = Collection([], {}, [])
    for planned in found.values():
        if (fault := _fault(planned)) is None:
            collection.jobs.append(planned.job)
            collection.swept[planned.job.folder] = planned.values
        elif fault:
            values = " ".join(f"{key}={value}" for key, value in planned.values.items())
            name = f"{planned.job.folder} ({values})" if values else planned.job.folder
            collection.missing.append(f"{name} {fault}")
    if not collection.jobs:
        first = f": {collection.missing[0]}" if collection.missing else ""
        raise InputError(f"runs={','.join(map(str, folders))} holds no finished job{first}")
    return collection
