"""What a job leaves in its folder, and how to read it back."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import yaml
from numpy.typing import NDArray

from csilab.errors import InputError
from csilab.experiment.config import Config
from csilab.storage import atomic, file_digest, write_text

CONFIG = "config.yaml"
METRICS = "metrics.json"
SAMPLES = "samples.npz"
CURVES = "curves.csv"
CHECKPOINT = "link.ckpt"
CHECKSUMS = "checksums.json"
PLAN = "sweep.json"
JOB_COMMANDS = ("train", "evaluate")

Row = dict[str, Any]
Samples = dict[str, NDArray[np.float32]]


class Damaged(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is damaged, missing or edited: restore it, or delete it and {METRICS} and "
            "run the job's command again"
        )
        self.name = path.name


class Job:
    """The folder of one `train` or `evaluate` job. A damaged file is refused by its name."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)

    @property
    def finished(self) -> bool:
        """The metrics are the last thing that a job writes."""
        return (self.folder / METRICS).exists()

    @cached_property
    def config(self) -> Config:
        """The resolved config. `choices` names the option taken in each group."""
        with self._reading(CONFIG) as path:
            return dict(yaml.safe_load(path.read_bytes()))

    @cached_property
    def metrics(self) -> dict[str, Any]:
        with self._reading(METRICS) as path:
            return dict(json.loads(path.read_bytes()))

    @property
    def rows(self) -> list[Row]:
        """The configured link's row, and then the baselines'."""
        return self.metrics["rows"]

    def samples(self, method: str) -> Samples:
        """One method's metrics for each sample, with `sum_rate` for each drop."""
        with self._reading(SAMPLES) as path, path.open("rb") as file, np.load(file) as stored:
            names = [name for name in stored if name.rpartition("/")[0] == method]
            return {name.rpartition("/")[2]: stored[name] for name in names}

    def curves(self, stage: str) -> list[dict[str, float]]:
        """One stage's values for each epoch, from epoch 0 before any step, or each iteration."""
        if not (self.folder / CURVES).exists():
            return []
        with self._reading(CURVES) as path, path.open(newline="", encoding="utf-8") as file:
            rows = [(row.pop("stage"), row) for row in csv.DictReader(file, restval="missing")]
            points = [(name, {k: float(v) for k, v in row.items() if v}) for name, row in rows]
        return [point for name, point in points if name == stage]

    def finish(self, metrics: dict[str, Any]) -> None:
        """Write the checksums of the job's files, and then the metrics."""
        names = [n for n in (CONFIG, SAMPLES, CURVES, CHECKPOINT) if (self.folder / n).exists()]
        sums = {name: file_digest(self.folder / name) for name in names}
        with atomic(self.folder / METRICS) as partial:
            partial.write_text(json.dumps(metrics, indent=1, allow_nan=False), encoding="utf-8")
            write_text(self.folder / CHECKSUMS, json.dumps(sums | {METRICS: file_digest(partial)}))

    def verify(self) -> None:
        """Refuse a finished job if any of its files is damaged."""
        for name in self._checksums:
            with self._reading(name):
                pass
        # Version 0.1.0 wrote no checksums, so its files can only be tried.
        with _damage(self.folder / CONFIG):
            self.config["choices"]
        with _damage(self.folder / METRICS):
            method = self.rows[0]["method"]
        self.samples(method)
        self.curves("")
        if not self._checksums and (self.folder / CHECKPOINT).exists():
            with _damage(self.folder / CHECKPOINT) as path, ZipFile(path) as archive:
                if archive.testzip():
                    raise ValueError

    @cached_property
    def _checksums(self) -> dict[str, str]:
        if not (self.finished and (self.folder / CHECKSUMS).exists()):
            return {}
        with _damage(self.folder / CHECKSUMS) as path:
            return dict(json.loads(path.read_bytes()))

    @contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        recorded = self._checksums.get(name)
        with _damage(self.folder / name) as path:
            if recorded not in (None, file_digest(path)):
                raise ValueError
            yield path


@contextmanager
def _damage(path: Path) -> Iterator[Path]:
    try:
        yield path
    except Damaged:
        raise
    except Exception:
        raise Damaged(path) from None
