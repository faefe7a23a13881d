"""Trains the parts of a link in order. Jobs of a sweep share the stages that they agree on."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from csilab.data.splits import ChannelData
from csilab.errors import InputError
from csilab.experiment.build import construct, recipe, trained_recipe
from csilab.experiment.config import Config
from csilab.link import FeedbackLink
from csilab.runs.sweep import swept_values
from csilab.storage import digest
from csilab.training.fitting import Listener, complete
from csilab.training.modules import (
    CodebookStage,
    PartStage,
    ReconstructorStage,
    SelectorStage,
    SumRateStage,
)
from csilab.training.schedule import Hardware, Schedule


def plan(
    config: Config, link: FeedbackLink, data: ChannelData, hardware: Hardware
) -> list[PartStage]:
    """The stages that have something to learn, with their settings checked."""
    training, stages = config["training"], list[PartStage]()
    for kind in (SelectorStage, CodebookStage, ReconstructorStage, SumRateStage):
        schedule = construct(f"training.{kind.name}", Schedule, training[kind.name])
        schedule.check(f"training.{kind.name}")
        if kind is not SumRateStage and link.parts[kind.role].learns:
            stages.append(kind(link, schedule, hardware, config["seed"]))
        elif kind is SumRateStage and schedule.epochs:
            _check_sum_rate(link, data, schedule, hardware)
            weight = training["mse_weight"]
            stages.append(SumRateStage(link, schedule, hardware, config["seed"], weight))
    if stages:
        data.check_room()
    if any(hasattr(stage.part, "loss") for stage in stages):
        data.check_batches(hardware.devices)
    return stages


def _check_sum_rate(
    link: FeedbackLink, data: ChannelData, schedule: Schedule, hardware: Hardware
) -> None:
    key = f"training.sum_rate.epochs={schedule.epochs}"
    if not hasattr(link.reconstructor, "loss"):
        raise InputError(f"{key} needs a reconstructor with a network: reconstructor=residual")
    if not data.source.has_path_loss and data.air.snr.downlink_db is None:
        raise InputError(f"{key} needs a rate, and so snr.downlink_db on these channels")
    if schedule.batch_size < link.system.users * hardware.devices:
        raise InputError(
            f"training.sum_rate.batch_size={schedule.batch_size} holds no whole drop of "
            f"system.users={link.system.users}"
        )


def _keys(config: Config, stages: list[PartStage], data: ChannelData) -> Iterator[str]:
    """For each stage, a hash of all that determines its weights."""
    snr = dict(config["snr"])
    if snr["low_db"] is not None:
        del snr["db"]
    key = digest(
        [version("csilab"), config["seed"], config.get("init"), data.source.identity(), snr]
        + [config["data"][name] for name in ("train_samples", "val_samples", "seed")]
    )
    # A run may resume on other hardware, but a sweep that compares hardware trains on each.
    if hardware := {k: v for k, v in swept_values().items() if k.split(".")[0] == "trainer"}:
        key = digest([key, hardware])
    if snr["csi_rs_db"] is not None:
        key = digest([key, config["conditions"]["pilot_elements"]])
    for stage in stages:
        link = stage.link
        roles = list(link.parts)[: list(link.parts).index(stage.role) + 1]
        settings = [key, stage.name, config["training"][stage.name], config["system"]]
        settings += [recipe(config, role) for role in roles[:-1]]
        settings.append(trained_recipe(config, stage.role))
        if stage.role != "selector" or not link.selector.any_count:
            settings += [link.num_ports, link.codebook.equal_halves]
        if stage.role != "selector":
            settings += [config["conditions"], link.codebook.relative_error]
        if isinstance(stage, SumRateStage):
            settings.append(stage.mse_weight)
        key = digest(settings)
        yield key


def learn(
    config: Config, stages: list[PartStage], data: ChannelData, folder: Path, listener: Listener
) -> list[str]:
    """Complete each stage under `folder`, and return what their fits had to say."""
    notes = []
    for stage, key in zip(stages, _keys(config, stages, data), strict=True):
        if summary := complete(stage, data, folder / "stages" / f"{stage.name}-{key}", listener):
            notes.append(f"{stage.name}: {summary}")
    data.release()
    return notes
