"""The splits as Lightning takes them."""

from collections.abc import Iterator

import pytorch_lightning as pl
import torch

from csilab.channels.base import Split
from csilab.data.batches import Batches
from csilab.data.splits import Splits
from csilab.phy.air import Air, Batch
from csilab.phy.drops import dealt
from csilab.phy.linalg import lookup
from csilab.phy.noise import FreshNoise
from csilab.phy.records import Pair


class Shuffled:
    """One process's share of a fresh order in each epoch, with fresh noise in each batch."""

    def __init__(self, pair: Pair, air: Air, batch_size: int, rank: int, processes: int) -> None:
        self.pair, self.air, self.rank, self.processes = pair, air, rank, processes
        self.batch_size = max(1, min(batch_size, len(pair.downlink)) // processes)
        self.seed = 0

    def __len__(self) -> int:
        return len(self.pair.downlink) // (self.batch_size * self.processes)

    def __iter__(self) -> Iterator[Batch]:
        downlink, uplink = self.pair
        order = torch.randperm(len(downlink), generator=torch.Generator().manual_seed(self.seed))
        steps = order[: len(self) * self.processes * self.batch_size].to(downlink.device)
        drops = dealt(torch.arange(self.batch_size, device=downlink.device), self.air.system.users)
        for rows in steps.view(len(self), self.processes, -1)[:, self.rank]:
            pair = Pair(lookup(downlink, rows), None if uplink is None else lookup(uplink, rows))
            yield self.air.sound(pair, FreshNoise(), training=True, drops=drops)


class Loaders(pl.LightningDataModule):
    """`batch_size` is that of all processes together."""

    def __init__(self, data: Splits, batch_size: int) -> None:
        super().__init__()
        self.data, self.batch_size = data, batch_size

    def train_dataloader(self) -> Shuffled:
        place = (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        return Shuffled(self.data.resident(), self.data.air, self.batch_size, *place)

    def val_dataloader(self) -> Batches:
        return self.data.batches(Split.VALIDATION)

    def setup(self, stage: str) -> None:
        if self.trainer and self.trainer.world_size > 1:
            self.data.device = self.trainer.strategy.root_device

    def transfer_batch_to_device(
        self, batch: Batch, device: torch.device, dataloader_idx: int
    ) -> Batch:
        """Batches are made on the device."""
        return batch
