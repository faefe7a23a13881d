"""A job's own folder: the same command resumes in it, and a different one is refused."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml
from filelock import FileLock, Timeout
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode

from csilab.errors import InputError
from csilab.experiment.config import LOCAL_KEYS, Config, differences
from csilab.runs.jobs import CONFIG, PLAN
from csilab.storage import atomic


def output_folder() -> Path:
    return Path(HydraConfig.get().runtime.output_dir)


def sweep_folder() -> Path | None:
    """The folder of the sweep that the running job belongs to."""
    hydra = HydraConfig.get()
    return Path(hydra.sweep.dir).absolute() if hydra.mode == RunMode.MULTIRUN else None


@contextmanager
def tidy() -> Iterator[None]:
    """Remove the folder that Hydra made, if the job leaves it empty."""
    try:
        yield
    finally:
        with suppress(OSError):
            output_folder().rmdir()


@contextmanager
def claim(config: Config) -> Iterator[Path]:
    """Hold this job's folder, and record the config in it. Check all input before this."""
    folder = output_folder()
    config = {"command": HydraConfig.get().job.config_name} | config
    if (folder / PLAN).exists():
        raise InputError(f"{folder} holds a sweep, so choose another folder")
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"another command is running in {folder}") from None
    with lock:
        if (folder / CONFIG).exists():
            _check_same(folder, config)
        for left_by_a_killed_job in folder.glob(".*.partial*"):
            left_by_a_killed_job.unlink()
        with atomic(folder / CONFIG) as partial:
            text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
            partial.write_text(text, encoding="utf-8")
        yield folder


def _check_same(folder: Path, config: Config) -> None:
    stored = yaml.safe_load((folder / CONFIG).read_text(encoding="utf-8"))
    old, new = ({k: v for k, v in c.items() if k not in LOCAL_KEYS} for c in (stored, config))
    if changed := differences(old, yaml.safe_load(yaml.safe_dump(new))):
        raise InputError(
            f"{folder} holds a different command, so choose another folder: "
            + ", ".join(changed[:3])
        )
