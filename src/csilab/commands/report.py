"""`csilab-report`: the tables and figures of a run, a sweep, or any folder of them."""

from pathlib import Path

from omegaconf import DictConfig

from csilab.errors import InputError, check_choice
from csilab.experiment.typed import resolved
from csilab.reporting.collect import collect
from csilab.reporting.figures import FIGURES
from csilab.reporting.report import write_collected, write_report
from csilab.runs.folder import claim, tidy

__all__ = ["run", "write_report"]


@tidy()
def run(cfg: DictConfig) -> None:
    config = resolved(cfg)
    runs = config["runs"] if isinstance(config["runs"], list) else [config["runs"]]
    if not runs or None in runs:
        raise InputError(f"runs={config['runs']} must name a run's or a sweep's folder")
    if config["figures"] is not None:
        check_choice("figures", config["figures"], FIGURES)
    collection = collect([Path(str(folder)).expanduser() for folder in runs])
    with claim(config) as output:
        write_collected(collection, output, config["figures"])
