"""What happens around a command's jobs: the checks before them, and a sweep's report after."""

import io
import itertools
import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.utils import JobReturn, JobStatus
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from csilab.errors import InputError
from csilab.experiment.config import LOCAL_KEYS, differences
from csilab.experiment.typed import running
from csilab.runs.folder import sweep_folder
from csilab.runs.jobs import CONFIG, JOB_COMMANDS, PLAN
from csilab.runs.sweep import ENDINGS, Sweep
from csilab.storage import write_text

REPORT = "report"
PLACE: dict[str, Path] = {}
"""The key that names the running command's folder, and that folder."""


def _overrides(config: DictConfig, grid: bool) -> list[Override]:
    """The experiment's own sweep, and then the typed overrides, which replace its keys."""
    own = [f"{key}={value}" for key, value in (config.hydra.sweeper.get("params") or {}).items()]
    parser = OverridesParser.create(GlobalHydra.instance().config_loader())
    overrides = parser.parse_overrides([*(own if grid else []), *config.hydra.overrides.task])
    return list({each.get_key_element(): each for each in overrides}.values())


def _plan(config: DictConfig) -> dict[str, Any]:
    hydra = config.hydra
    grid = hydra.sweeper._target_.endswith(".BasicSweeper")
    fixed, swept = {}, {}
    for override in _overrides(config, grid):
        key = override.get_key_element().lstrip("+")
        if override.is_sweep_override():
            swept[key] = list(override.sweep_string_iterator()) if grid else []
        elif key.split(".")[0] not in LOCAL_KEYS:
            fixed[key] = override.get_value_element_as_str()
    return {"command": hydra.job.config_name, "grid": grid, "fixed": fixed, "swept": swept}


def _check_same(folder: Path, plan: dict[str, Any]) -> None:
    if (folder / CONFIG).exists():
        raise InputError(f"hydra.sweep.dir={folder} holds a single run, so choose another folder")
    if not (folder / PLAN).exists() or not any(folder.glob(f"**/{CONFIG}")):
        return
    # The order of the swept keys numbers the jobs.
    old, new = (
        {"command": each["command"]}
        | each["fixed"]
        | {key: ",".join(values) for key, values in each["swept"].items()}
        | {"the order of the swept keys": list(each["swept"])}
        for each in (Sweep(folder).plan, plan)
    )
    if changed := differences(old, new):
        raise InputError(
            f"{folder} holds a different sweep, so choose another folder: " + ", ".join(changed[:3])
        )


def _check_read(config: DictConfig) -> None:
    """Refuse a setting that no job of a grid reads. The jobs are planned until each one is read."""
    from csilab.experiment.unread import reason
    from csilab.runs.plan import Plan

    overrides, loader = _overrides(config, True), GlobalHydra.instance().config_loader()
    columns = [
        [f"{each.get_key_element()}={value}" for value in each.sweep_string_iterator()]
        if each.is_sweep_override()
        else [str(each.input_line)]
        for each in overrides
    ]
    # An experiment's own sweep serves whatever link the user names.
    typed = {each.key_or_group: each.input_line for each in overrides}
    waiting = {key: "" for key, line in typed.items() if line in config.hydra.overrides.task}
    for values in itertools.product(*columns):
        if not waiting:
            return
        job = loader.load_sweep_config(config, list(values))
        # A job that cannot be planned fails in its turn, and says why.
        with suppress(Exception), running(job) as cfg, redirect_stdout(io.StringIO()):
            plan = Plan(cfg, on_cpu=True)
            whys = {s.partition("=")[0]: reason(k, plan.unread) for s, k in plan.typed.items()}
            waiting = {key: why for key in waiting if (why := whys.get(key))}
    for key, why in waiting.items():
        if why:
            raise InputError(f"{typed[key]} would have no effect on any job, since {why}")


def _report(folder: Path) -> None:
    from csilab.reporting.report import write_report

    try:
        write_report([folder], folder / REPORT)
    except InputError as error:
        print(f"There is no report: {error}", file=sys.stderr)


class Keeper(Callback):
    """Guards a command's folder, notes how each job of a sweep ends, and reports after the last."""

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        with self._starting(config, "run", "sweep") as folder:
            folder.mkdir(parents=True, exist_ok=True)

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        with self._starting(config, "sweep", "run") as folder:
            _check_same(folder, plan := _plan(config))
            if plan["grid"] and plan["command"] in JOB_COMMANDS:
                _check_read(config)
            shutil.rmtree(folder / ENDINGS, ignore_errors=True)
            write_text(folder / PLAN, json.dumps(plan, indent=1))

    @contextmanager
    def _starting(self, config: DictConfig, mode: str, other: str) -> Iterator[Path]:
        PLACE.clear()
        folder = PLACE[f"hydra.{mode}.dir"] = Path(config.hydra[mode].dir)
        typed = {line.partition("=")[0] for line in config.hydra.overrides.hydra}
        try:
            misplaced = typed & {"hydra.run.dir", "hydra.sweep.dir"} == {f"hydra.{other}.dir"}
            if misplaced and config.hydra.job.config_name in JOB_COMMANDS:
                raise InputError(
                    f"hydra.{other}.dir has no effect on a {mode}: set hydra.{mode}.dir"
                )
            yield folder
        except (InputError, OSError) as error:
            # Hydra turns a callback's exception into a warning, and then overwrites multirun.yaml.
            print(f"error: {error}", file=sys.stderr)
            sys.exit(1)

    def on_job_end(self, config: DictConfig, job_return: JobReturn, **kwargs: Any) -> None:
        if (folder := sweep_folder()) is None:
            return
        number, error = config.hydra.job.num, None
        if job_return.status == JobStatus.FAILED:
            raised = job_return._return_value
            text = str(raised).partition("\n")[0]
            own = text.startswith("error: ")
            error = text.removeprefix("error: ") if own else f"{type(raised).__name__}: {text}"
            print(f"Job {number} failed: {error}", file=sys.stderr)
        ending = {"folder": str(config.hydra.sweep.subdir), "error": error}
        with FileLock(folder / ".lock"):
            write_text(folder / ENDINGS / f"{number}.json", json.dumps(ending))
            sweep = Sweep(folder)
            endings = sweep.endings()
        # After a failed job Hydra never calls `on_multirun_end`, so the last job stands in.
        failed = any(ending["error"] for ending in endings.values())
        last = len(endings) == len(sweep.jobs())
        if failed and last and config.hydra.job.config_name in JOB_COMMANDS:
            _report(folder)

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        if config.hydra.job.config_name in JOB_COMMANDS:
            # The report finds the user's own parts through this config's search path.
            with running(config):
                _report(Path(config.hydra.sweep.dir))
