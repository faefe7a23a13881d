"""What every LightningModule of a link shares: the step, validation, the best epoch and resume."""

import copy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor

from csilab.errors import InputError
from csilab.link import FeedbackLink
from csilab.networks.precision import has_fast_bfloat16, set_mixed, use_full_float32
from csilab.part import Part
from csilab.phy.air import Batch
from csilab.phy.noise import derived_seed
from csilab.phy.records import Record
from csilab.storage import atomic
from csilab.training.graphs import GraphedStep
from csilab.training.muon import Muon
from csilab.training.schedule import Hardware, Schedule


class Stage(pl.LightningModule):
    """Trains the part called `role`, with the rest of the link frozen.

    After each epoch it replaces one file, atomically, with the weights, the optimizer, the best
    weights so far and the curves. Each epoch seeds itself, so a resumed stage is bit-exact.
    """

    name: str
    role: str
    capturable = True

    def __init__(
        self, link: FeedbackLink, schedule: Schedule, hardware: Hardware, seed: int
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.link, self.schedule, self.hardware, self.seed = link, schedule, hardware, seed
        self.path: Path | None = None
        self.history: list[Record] = []
        self.best: dict[str, Tensor] = {}
        self.best_score = -np.inf
        self.optimizer_states: list[dict[int, Any]] = []

    @property
    def part(self) -> Part:
        return self.link.parts[self.role]

    @property
    def epochs_left(self) -> int:
        return self.schedule.epochs - max(len(self.history) - 1, 0)

    def loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def scores(self, batch: Batch) -> dict[str, Tensor]:
        """Validation metrics for each sample or drop. The first one chooses the best epoch."""
        raise NotImplementedError

    def restore(self, path: Path) -> None:
        """Continue from `path` if it exists, and save there from now on."""
        self.path = path
        if path.exists():
            state = torch.load(path, map_location="cpu", weights_only=True)
            self.part.load_state_dict(state["weights"])
            self.history, self.optimizer_states = state["history"], state["optimizer"]
            self.best, self.best_score = state["best"], state["best_score"]

    def conclude_epoch(self, batches: list[dict[str, Tensor]], record: Record) -> None:
        """Add the validation means to the history, keep the best weights, and save."""
        means = {k: float(torch.cat([b[k] for b in batches if k in b]).mean()) for k in batches[0]}
        name, score = next(iter(means.items()))
        score = -score if name == "loss" else score
        if not np.isfinite([score, *record.values()]).all():
            raise InputError(
                f"the {self.name} diverged in epoch {len(self.history)}: lower "
                f"training.{self.name}.learning_rate={self.schedule.learning_rate}"
            )
        if score > self.best_score:
            self.best_score, self.best = score, copy.deepcopy(self.part.state_dict())
        validation = {f"val_{key}": value for key, value in means.items()}
        self.history.append({"epoch": len(self.history), **record, **validation})
        if self.path is not None and self.global_rank == 0:
            state = {
                "weights": self.part.state_dict(),
                "optimizer": self.optimizer_states,
                "history": self.history,
                "best": self.best,
                "best_score": self.best_score,
            }
            with atomic(self.path) as partial:
                torch.save(state, partial)

    def setup(self, stage: str) -> None:
        use_full_float32()
        self.link.requires_grad_(False)
        self.part.requires_grad_(True)

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        active = list(self.link.parts.values())[: list(self.link.parts).index(self.role) + 1]
        self.graphed = (
            self.device.type == "cuda"
            and self.hardware.cuda_graphs
            and self.trainer.world_size == 1
            # Several UE antennas, and covariance ports, need `eigh`, which waits for the GPU.
            and self.link.system.ue_antennas == 1
            and (self.role == "selector" or not self.link.selector.has_prior)
            and all(part.capturable for part in (self, *active))
        )
        decay, hidden = self.schedule.weight_decay, self._hidden_matrices()
        rest = [p for p in self.part.parameters() if all(p is not matrix for matrix in hidden)]
        self.steppers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(rest, weight_decay=decay, fused=True),
            *([Muon(hidden, decay)] if hidden else []),
        ]
        # A graph reads the rate from device memory on each replay.
        self.rate = torch.zeros((), device=self.device)
        for optimizer, state in zip(self.steppers, self.optimizer_states, strict=False):
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        for optimizer in self.steppers:
            optimizer.param_groups[0].update(lr=self.rate, capturable=self.graphed)
        return self.steppers

    def _hidden_matrices(self) -> list[Tensor]:
        """What Muon trains: the weights of linear layers, but for those of an output `head`."""
        return [
            layer.weight
            for name, layer in self.part.named_modules()
            if self.schedule.optimizer == "muon"
            and isinstance(layer, torch.nn.Linear)
            and not name.endswith("head")
        ]

    def on_train_start(self) -> None:
        self.step: Callable[[Batch], Tensor] = self._step
        if self.graphed:
            self.step = GraphedStep(self._step)
        self._seed_order()

    def on_train_epoch_start(self) -> None:
        torch.manual_seed(derived_seed(self.seed, self.name, len(self.history), self.global_rank))
        self.link.eval()
        self.part.train()
        set_mixed(self.link, self.hardware.mixed_precision and has_fast_bfloat16(self.device))
        self.total, self.started = torch.zeros((), device=self.device), time.perf_counter()

    def training_step(self, batch: Batch, batch_idx: int) -> None:
        done = len(self.history) - 1 + (batch_idx + 0.5) / self.trainer.num_training_batches
        self.rate.fill_(self.schedule.rate(done / self.schedule.epochs))
        self.total += self.step(batch)

    def on_validation_epoch_start(self) -> None:
        self.record = {
            "train_loss": float(self.total) / self.trainer.num_training_batches,
            "seconds": time.perf_counter() - self.started,
        }
        set_mixed(self.link, False)
        self.validated: list[dict[str, Tensor]] = []

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self.validated.append(self.scores(batch))

    def on_validation_epoch_end(self) -> None:
        self.optimizer_states = [optimizer.state_dict()["state"] for optimizer in self.steppers]
        self.conclude_epoch(self.validated, self.record)
        self._seed_order()

    def teardown(self, stage: str) -> None:
        self.step = self._step

    def _seed_order(self) -> None:
        # Lightning draws an epoch's order before it calls `on_train_epoch_start`.
        loader: Any = self.trainer.train_dataloader
        loader.seed = derived_seed(self.seed, f"{self.name} order", len(self.history))

    def _step(self, batch: Batch) -> Tensor:
        self.part.zero_grad()
        loss = self.loss(batch)
        self.manual_backward(loss)
        if self.schedule.clip is not None:
            torch.nn.utils.clip_grad_norm_(self.part.parameters(), self.schedule.clip)
        for optimizer in self.steppers:
            optimizer.step()
        return loss.detach()
