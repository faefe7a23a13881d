"""Runs one stage to its end: `fit`, then gradient descent, from wherever it was stopped."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from filelock import FileLock
from pytorch_lightning.plugins.environments import LightningEnvironment
from rich import get_console
from rich.progress import Progress

from csilab.channels.base import Split
from csilab.console import say
from csilab.data.splits import ChannelData
from csilab.phy.noise import derived_seed
from csilab.phy.records import FitLog, Record
from csilab.storage import atomic
from csilab.training.loaders import Loaders
from csilab.training.modules import PartStage, SumRateStage
from csilab.training.stage import Stage

Listener = Callable[[str, Record], None]
"""Gets a stage's name and each point of its curves."""


def _quiet() -> None:
    """Lightning's advice on loader workers and frozen modules does not fit data on the device."""
    for package in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(package).setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module=package)


class Reporter(pl.Callback):
    """Shows a bar for each epoch and a line at its end, and passes the line's values on."""

    def __init__(self, listener: Listener | None) -> None:
        self.listener = listener

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Unpickling is the first thing that a process of a distributed run does with this.
        self.__dict__ = state
        _quiet()

    def on_train_epoch_start(self, trainer: pl.Trainer, stage: Any) -> None:
        hidden = not (get_console().is_terminal and trainer.is_global_zero)
        self.bar = Progress(transient=True, disable=hidden)
        title = f"{stage.name} {len(stage.history)}/{stage.schedule.epochs}"
        self.task = self.bar.add_task(title, total=trainer.num_training_batches)
        self.bar.start()

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.advance(self.task)

    def on_exception(self, *_: Any, **__: Any) -> None:
        if hasattr(self, "bar"):
            self.bar.stop()

    def on_train_epoch_end(self, trainer: pl.Trainer, stage: Any) -> None:
        self.bar.stop()
        record = stage.history[-1]
        if trainer.is_global_zero:
            values = "  ".join(f"{k} {v:.4g}" for k, v in record.items() if k != "epoch")
            say(f"{stage.name} {record['epoch']}/{stage.schedule.epochs}  {values}")
        if self.listener:
            self.listener(stage.name, record)


def complete(stage: PartStage, data: ChannelData, folder: Path, listener: Listener) -> str:
    """Leave the stage's part with its best weights, and return what its `fit` had to say.

    `folder` holds the stage's state. Jobs that share it train the stage once between them.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        for left_by_a_killed_job in folder.glob(".*.partial*"):
            left_by_a_killed_job.unlink()
        summary = ""
        if hasattr(stage.part, "fit") and not isinstance(stage, SumRateStage):
            summary = _fit(stage, data, folder / "fit.pt", listener)
        if hasattr(stage.part, "loss"):
            _descend(stage, data, folder / "last.ckpt", listener)
    stage.link.to(data.device).eval()
    return summary


def _fit(stage: PartStage, data: ChannelData, path: Path, listener: Listener) -> str:
    if not path.exists():
        torch.manual_seed(derived_seed(stage.seed, f"{stage.name} fit"))
        with torch.no_grad():
            log = stage.fit(data.batches(Split.TRAIN), data.batches(Split.VALIDATION))
        with atomic(path) as partial:
            state = {"weights": stage.part.state_dict(), "log": tuple(log or FitLog({}))}
            torch.save(state, partial)
    state = torch.load(path, map_location="cpu", weights_only=True)
    stage.part.load_state_dict(state["weights"])
    curves, summary = state["log"]
    for step in range(max(map(len, curves.values()), default=0)):
        values = {name: curve[step] for name, curve in curves.items() if step < len(curve)}
        listener(stage.name, {"iteration": step} | values)
    return summary


def _descend(stage: Stage, data: ChannelData, path: Path, listener: Listener) -> None:
    stage.restore(path)
    if not stage.history:
        with torch.no_grad():
            stage.conclude_epoch([stage.scores(b) for b in data.batches(Split.VALIDATION)], {})
    elif len(stage.history) > 1:
        say(f"{stage.name}: {len(stage.history) - 1} epochs are already trained")
    for record in stage.history:
        listener(stage.name, record)
    if stage.epochs_left:
        alone, known = stage.hardware.devices == 1, len(stage.history)
        _train(stage, data, listener if alone else None)
        if not alone:
            stage.restore(path)
            for record in stage.history[known:]:
                listener(stage.name, record)
    stage.part.load_state_dict(stage.best)


def _train(stage: Stage, data: ChannelData, listener: Listener | None) -> None:
    devices = stage.hardware.devices
    with warnings.catch_warnings():
        _quiet()
        trainer = pl.Trainer(
            accelerator=data.device.type,
            devices=devices,
            strategy="ddp_spawn" if devices > 1 else "auto",
            # A SLURM job of a sweep is one process, whatever its allocation says.
            plugins=[LightningEnvironment()],
            max_epochs=stage.epochs_left,
            callbacks=[Reporter(listener)],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            inference_mode=False,
        )
        trainer.fit(stage, datamodule=Loaders(data, stage.schedule.batch_size))
