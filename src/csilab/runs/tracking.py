"""Curves and results on their way to curves.csv and W&B. No result depends on W&B."""

import csv
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from csilab.console import say
from csilab.errors import check_choice
from csilab.experiment.build import method_name
from csilab.experiment.config import Config
from csilab.phy.records import Record
from csilab.runs.folder import sweep_folder
from csilab.runs.jobs import CHECKPOINT, CURVES
from csilab.runs.sweep import swept_values
from csilab.storage import atomic, write_text

RUN_ID = "wandb-id.txt"


@contextmanager
def _optional() -> Iterator[None]:
    """A fault in W&B costs its log, and never the job."""
    try:
        yield
    except Exception as error:
        say(f"W&B failed, and the job goes on without it: {error}")


class Tracker:
    """Writes each stage's curves into the run's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.points: list[dict[str, Any]] = []

    def curve(self, stage: str, record: Record) -> None:
        self.points.append({"stage": stage} | record)
        columns = dict.fromkeys(key for point in self.points for key in point)
        with (
            atomic(self.folder / CURVES) as partial,
            partial.open("w", newline="", encoding="utf-8") as file,
        ):
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows(self.points)

    def result(self, metrics: dict[str, Any], pictures: list[Path]) -> None:
        """The result is already in the folder."""


class WandbTracker(Tracker):
    """Also logs `<stage>/<name>` on the stage's own axis, and the result as `test/<metric>`."""

    def __init__(self, folder: Path, run: Any) -> None:
        super().__init__(folder)
        self.run = run
        self.first_step = run.step
        self.defined: set[str] = set()

    def curve(self, stage: str, record: Record) -> None:
        super().curve(stage, record)
        axis = f"{stage}/{next(iter(record))}"
        values = {f"{stage}/{name}": value for name, value in record.items()}
        for name in sorted(values.keys() - self.defined):
            self.run.define_metric(name, step_metric=None if name == axis else axis)
        self.defined |= values.keys()
        # A resumed job goes through its curves from the start, and a server has some of them.
        if (step := len(self.points) - 1) >= self.first_step:
            with _optional():
                self.run.log(values, step=step, commit=True)

    def result(self, metrics: dict[str, Any], pictures: list[Path]) -> None:
        with _optional():
            self._log_result(metrics, pictures)

    def _log_result(self, metrics: dict[str, Any], pictures: list[Path]) -> None:
        import wandb

        rows = metrics["rows"]
        logged: dict[str, Any] = {
            f"test/{name}" if row is rows[0] else f"baseline/{row['method']}/{name}": value
            for row in rows
            for name, value in row.items()
            if isinstance(value, int | float)
        }
        if "objective" in metrics:
            logged["objective"] = metrics["objective"]["value"]
        columns = list(dict.fromkeys(key for row in rows for key in row))
        logged["results"] = wandb.Table(columns, [[row.get(c) for c in columns] for row in rows])
        logged |= {f"figures/{path.stem}": wandb.Image(str(path)) for path in pictures}
        self.run.log(logged)
        if (self.folder / CHECKPOINT).exists():
            artifact = wandb.Artifact(f"link-{self.run.id}", type="model")
            # Immutable: the file is not copied into W&B's staging folder, where it would pile up.
            artifact.add_file(str(self.folder / CHECKPOINT), skip_cache=True, policy="immutable")
            self.run.log_artifact(artifact)


def check_logger(config: Config) -> None:
    check_choice("logger.backend", config["logger"]["backend"], ("wandb", "csv"))
    modes = ("offline", "online", "disabled")
    check_choice("logger.mode", config["logger"].get("mode", "offline"), modes)


def _start(config: Config, folder: Path, command: str) -> Any:
    import wandb

    logger = config["logger"]
    if not (folder / RUN_ID).exists():
        write_text(folder / RUN_ID, uuid.uuid4().hex[:12])
    run_id = (folder / RUN_ID).read_text()
    # An offline run cannot resume. The new attempt logs every curve again, and replaces the old.
    for attempt in (folder / "wandb").glob(f"offline-run-*-{run_id}"):
        shutil.rmtree(attempt, ignore_errors=True)
    sweep, swept, method = sweep_folder(), swept_values(), method_name(config)
    names = {key: f"{key}={value}" for key, value in swept.items()}
    columns = {
        "method": method,
        "setting": ",".join(name for key, name in names.items() if key != "seed") or method,
        # W&B reads a dot in a key as a level of nesting.
        "swept": {key.replace(".", "_"): _typed(value) for key, value in swept.items()},
    }
    return wandb.init(
        id=run_id,
        resume="allow" if logger["mode"] == "online" else None,
        mode=logger["mode"],
        project=logger["project"],
        entity=logger["entity"],
        dir=folder,
        job_type=command,
        group=sweep.name if sweep else None,
        tags=[str(config["figures"])] if config["figures"] else None,
        name=",".join(names.values()) or str(config["name"] or method),
        config={k: v for k, v in config.items() if k not in ("contents", "trained")} | columns,
        settings=wandb.Settings(silent=True, console="off"),
    )


def _typed(text: str) -> float | str:
    """A number where the text is one, so that its column sorts."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


@contextmanager
def track(config: Config, folder: Path, command: str) -> Iterator[Tracker]:
    """One W&B run for the job, under the same id when it resumes, and closed however it ends."""
    tracker, run, exit_code = Tracker(folder), None, 1
    if config["logger"]["backend"] == "wandb" and config["logger"]["mode"] != "disabled":
        with _optional():
            run = _start(config, folder, command)
            tracker = WandbTracker(folder, run)
    try:
        yield tracker
        exit_code = 0
    finally:
        if run is not None:
            with _optional():
                run.finish(exit_code)
