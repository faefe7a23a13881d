"""Groups jobs that differ in nothing but the seed, and names the keys that tell groups apart."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from csilab.experiment.config import LOCAL_KEYS, flattened
from csilab.runs.jobs import CONFIG, Job, Row

TRAINED = "trained."
"""Before a key of the run that an `evaluate` job took its weights from."""

UNSEEN = ("seed", "run", "run_weights", "init", "choices", "source", "command", *LOCAL_KEYS)

Values = dict[str, str]


class Setting(NamedTuple):
    """One job for each seed. `values` has the keys that vary, as text."""

    values: Values
    jobs: list[Job]

    @property
    def label(self) -> str:
        return label(self.values) or self.method

    @property
    def method(self) -> str:
        return self.jobs[0].rows[0]["method"]

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(row["method"] for job in self.jobs for row in job.rows))

    def rows(self, method: str | None = None) -> list[Row]:
        """One method's row in each job, by default the configured link's."""
        name = method or self.method
        return [row for job in self.jobs for row in job.rows if row["method"] == name]


def label(values: Values) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items() if value)


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _own(job: Job) -> Values:
    config = job.config
    values = config["choices"] | dict(flattened({k: config[k] for k in config if k not in UNSEEN}))
    values["init"] = config.get("init")
    # A file may change under the same path.
    values["source"] = json.dumps(config.get("source"), sort_keys=True)
    return {key: _text(value) for key, value in values.items()}


def described(job: Job) -> Values:
    """All that determines a job's result, but for the seed, under the keys that users type."""
    values = _own(job)
    if (run := job.config.get("run")) is None:
        return values
    trained = Job(Path(str(run)).expanduser())
    if not (trained.folder / CONFIG).exists():
        return values | {f"{TRAINED}run": str(run)}
    return values | {TRAINED + key: value for key, value in _own(trained).items()}


def _determined(key: str, by: Sequence[str], described: Sequence[Values]) -> bool:
    seen: dict[tuple[str | None, ...], str | None] = {}
    return all(
        seen.setdefault(tuple(map(each.get, by)), each.get(key)) == each.get(key)
        for each in described
    )


def varying(described: Sequence[Values]) -> list[str]:
    """The keys that differ, less those that only follow the option taken in their group."""
    every, keys = dict.fromkeys(key for each in described for key in each), list[str]()
    for key in sorted(every, key=lambda key: key.endswith("source")):
        prefix = TRAINED if key.startswith(TRAINED) else ""
        own = key.removeprefix(prefix)
        group = [prefix + own.split(".")[0]] if "." in own else []
        repeats = prefix and own in every and all(e.get(key) == e.get(own) for e in described)
        if not repeats and not _determined(key, keys if own == "source" else group, described):
            keys.append(key)
    return keys


def settings(jobs: Iterable[Job], swept: Mapping[Path, Values] | None = None) -> list[Setting]:
    """The jobs by setting, in their own order. A repeat of a setting and a seed is left out.

    Where one sweep's keys explain every difference, they name the settings.
    """
    groups: dict[str, dict[Any, Job]] = defaultdict(dict)
    full, typed = [], []
    for job in jobs:
        own = {k: v for k, v in (swept or {}).get(job.folder, {}).items() if k != "seed"}
        values = described(job) | {k: v for k, v in own.items() if k.split(".")[0] in LOCAL_KEYS}
        if (identity := json.dumps(values, sort_keys=True)) not in groups:
            full.append(values)
            typed.append(own)
        groups[identity].setdefault(job.config["seed"], job)
    one_sweep = all(own.keys() == typed[0].keys() and "run" not in own for own in typed)
    if not (one_sweep and len(set(map(label, typed))) == len(typed)):
        keys = varying(full)
        typed = [{key: values.get(key, "") for key in keys} for values in full]
    return [Setting(own, list(g.values())) for own, g in zip(typed, groups.values(), strict=True)]


def split(jobs: Iterable[Job], drawn: Sequence[str]) -> dict[str, list[Setting]]:
    """The settings for one figure each: those that differ only in the keys or groups `drawn`."""
    parts = defaultdict(list)
    for setting in settings(jobs):
        others = {
            key: value
            for key, value in setting.values.items()
            if not {(own := key.removeprefix(TRAINED)), own.split(".")[0]} & set(drawn)
        }
        parts[label(others)].append(setting)
    return parts
