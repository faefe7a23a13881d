"""The chain of steps that brings a checkpoint of any released format to today's.

Each step takes a checkpoint of one version to the next, and never changes once it is released.
tests/fixtures holds checkpoints of each version with the scores that they must still give.
"""

from collections.abc import Callable
from typing import Any

from csilab.channels.overlap import from_version_1
from csilab.experiment.config import option

Stored = dict[str, Any]

COVARIANCE = "csilab.selectors.covariance"
ESTIMATORS = {
    f"{COVARIANCE}.learned.LearnedCovariance": "TrainedCovarianceSelector",
    f"{COVARIANCE}.closed_form.PeriodogramCovariance": "CovarianceSelector",
    f"{COVARIANCE}.closed_form.StaticCovariance": "CovarianceSelector",
}


def config_from_1(config: Stored) -> Stored:
    """Version 2 composes a covariance selector of two parts, and lists the baselines."""
    config = {"name": None, "baselines": option("baselines", "standard")} | config
    config["choices"] = config["choices"] | {"baselines": "standard"}
    for key in ("selector", "codebook", "reconstructor"):
        named = config[key]["_target_"]
        if named in ESTIMATORS:
            config[key] = config[key] | {
                "_target_": f"{COVARIANCE}.selector.{ESTIMATORS[named]}",
                "estimator": {"_target_": named},
                "designer": {"_target_": f"{COVARIANCE}.designer.PortDesigner"},
            }
        elif not str(named).startswith("csilab."):
            # Its weights were trained with only the arguments that its own signature names.
            config[key] = config[key] | {"_inherit_": False}
    codebook = config["codebook"] = dict(config["codebook"])
    if codebook["_target_"] == "csilab.codebooks.nr.rel16.Rel16":
        # A null R followed the subband count alone.
        codebook["r"] = codebook.get("r") or 1 + (config["system"]["subbands"] > 19)
    plain = config["selector"]["_target_"] == "csilab.selectors.classical.PlainAntennas"
    if (
        plain
        and "search" in codebook
        and codebook["_target_"].endswith((".Ideal", ".EvCsiNet", ".kmeans", ".Type2"))
    ):
        # The search had no effect behind antennas, where another is now refused.
        codebook["search"] = "coherent"
    return config


def _from_1(stored: Stored) -> Stored:
    def composed(state: Stored) -> Stored:
        return {
            f"{'designer' if k == 'exposure' else 'estimator'}.{k}": v for k, v in state.items()
        }

    parts = dict(stored["parts"])
    if stored["config"]["selector"]["_target_"] in ESTIMATORS:
        parts["selector"] = composed(parts["selector"])
    baselines = {
        name: {"selector": composed(state) if "exposure" in state else state}
        for name, state in stored["baselines"].items()
    }
    config, seen = config_from_1(stored["config"]), from_version_1(stored["seen"])
    if not len(seen):
        # Version 1 also described simulators there, which the config does in full.
        config["source"] = None
    return {"config": config, "parts": parts, "baselines": baselines, "seen": seen}


STEPS: dict[int, Callable[[Stored], Stored]] = {1: _from_1}
FORMAT_VERSION = max(STEPS) + 1


def migrated(stored: Stored) -> Stored:
    for version in range(stored["format_version"], FORMAT_VERSION):
        stored = STEPS[version](stored)
    return stored
