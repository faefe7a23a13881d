"""A sweep's own record: the jobs that it plans, and how each one ended."""

import itertools
import json
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.hydra_config import HydraConfig

from csilab.errors import InputError
from csilab.runs.folder import sweep_folder
from csilab.runs.jobs import PLAN, Job

ENDINGS = ".endings"


class Planned(NamedTuple):
    """One job of a sweep, with its value of each swept key as it was typed."""

    job: Job
    values: dict[str, str]
    error: str | None


class Sweep:
    """The folder of a multirun."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.plan = json.loads((folder / PLAN).read_bytes())
        except ValueError:
            raise InputError(
                f"{folder / PLAN} is damaged: delete it, and run the sweep again"
            ) from None

    @property
    def keys(self) -> list[str]:
        return list(self.plan["swept"])

    def endings(self) -> dict[int, dict[str, Any]]:
        """The folder and the error of each job that has ended since the sweep last started."""
        files = (self.folder / ENDINGS).glob("[0-9]*.json")
        return {int(file.stem): json.loads(file.read_text(encoding="utf-8")) for file in files}

    def jobs(self) -> list[Planned]:
        """Every job in Hydra's order, begun or not. A sweeper that searches plans none."""
        if not self.plan["grid"]:
            return []
        endings, planned = self.endings(), []
        for number, values in enumerate(itertools.product(*self.plan["swept"].values())):
            ending = endings.get(number, {"folder": str(number), "error": None})
            job = Job(self.folder / ending["folder"])
            planned.append(Planned(job, dict(zip(self.keys, values, strict=True)), ending["error"]))
        return planned


def swept_values() -> dict[str, str]:
    """The running job's value of each key that its sweep varies."""
    folder = sweep_folder()
    if folder is None or not (folder / PLAN).exists():
        return {}
    typed = dict(line.partition("=")[::2] for line in HydraConfig.get().overrides.task)
    values = {key.lstrip("+"): value for key, value in typed.items()}
    return {key: values[key] for key in Sweep(folder).keys if key in values}
