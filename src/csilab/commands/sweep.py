"""What happens around the jobs of a sweep: the checks before them, and the report after."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

from filelock import FileLock
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import JobReturn, JobStatus
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from csilab.errors import InputError
from csilab.experiment.config import LOCAL_KEYS, differences
from csilab.runs.folder import sweep_folder
from csilab.runs.jobs import CONFIG, JOB_COMMANDS, PLAN
from csilab.runs.sweep import ENDINGS, Sweep
from csilab.storage import atomic

REPORT = "report"


def _plan(config: DictConfig) -> dict[str, Any]:
    """The experiment's own sweep, and then the typed overrides, which replace its keys."""
    hydra = config.hydra
    grid = hydra.sweeper._target_.endswith(".BasicSweeper")
    own = [f"{key}={value}" for key, value in (hydra.sweeper.get("params") or {}).items()]
    parser = OverridesParser.create(GlobalHydra.instance().config_loader())
    overrides = parser.parse_overrides([*(own if grid else []), *hydra.overrides.task])
    fixed, swept = {}, {}
    for override in {each.get_key_element(): each for each in overrides}.values():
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


def _report(folder: Path) -> None:
    from csilab.commands.report import write_report

    try:
        write_report([folder], folder / REPORT)
    except InputError as error:
        print(f"There is no report: {error}", file=sys.stderr)


class SweepKeeper(Callback):
    """Guards a sweep's folder, notes how each job ends, and makes the report after the last."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        folder, plan = Path(config.hydra.sweep.dir), _plan(config)
        try:
            _check_same(folder, plan)
        except InputError as error:
            # Hydra turns a callback's exception into a warning, and then overwrites multirun.yaml.
            sys.exit(f"error: {error}")
        shutil.rmtree(folder / ENDINGS, ignore_errors=True)
        with atomic(folder / PLAN) as partial:
            partial.write_text(json.dumps(plan, indent=1), encoding="utf-8")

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
            with atomic(folder / ENDINGS / f"{number}.json") as partial:
                partial.write_text(json.dumps(ending), encoding="utf-8")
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
            hydra = HydraConfig.instance()
            outer = hydra.cfg
            hydra.set_config(config)
            try:
                _report(Path(config.hydra.sweep.dir))
            finally:
                hydra.cfg = outer
