"""What a job leaves in its folder, and how to read it back."""

import csv
import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

CONFIG = "config.yaml"
METRICS = "metrics.json"
SAMPLES = "samples.npz"
CURVES = "curves.csv"
CHECKPOINT = "link.ckpt"
PLAN = "sweep.json"
JOB_COMMANDS = ("train", "evaluate")

Row = dict[str, Any]
Samples = dict[str, NDArray[np.float32]]


class Job:
    """The folder of one `train` or `evaluate` job."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)

    @property
    def finished(self) -> bool:
        """The metrics are the last thing that a job writes."""
        return (self.folder / METRICS).exists()

    @cached_property
    def config(self) -> dict[str, Any]:
        """The resolved config. `choices` names the option taken in each group."""
        return yaml.safe_load((self.folder / CONFIG).read_text(encoding="utf-8"))

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return json.loads((self.folder / METRICS).read_text(encoding="utf-8"))

    @property
    def rows(self) -> list[Row]:
        """The configured link's row, and then the baselines'."""
        return self.metrics["rows"]

    def samples(self, method: str) -> Samples:
        """One method's metrics for each sample, with `sum_rate` for each drop."""
        with np.load(self.folder / SAMPLES) as stored:
            names = [name for name in stored if name.rpartition("/")[0] == method]
            return {name.rpartition("/")[2]: stored[name] for name in names}

    def curves(self, stage: str) -> list[dict[str, float]]:
        """One stage's values for each epoch, from epoch 0 before any step, or each iteration."""
        if not (self.folder / CURVES).exists():
            return []
        with (self.folder / CURVES).open(newline="", encoding="utf-8") as file:
            rows = [row for row in csv.DictReader(file) if row.pop("stage") == stage]
        return [{key: float(value) for key, value in row.items() if value} for row in rows]
