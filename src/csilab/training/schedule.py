"""How long and how fast a stage trains."""

import math
from dataclasses import dataclass

from csilab.errors import check_choice, check_integer, check_number

WARM_UP = 0.15


@dataclass(frozen=True)
class Schedule:
    """One stage's entry in the `training` group.

    `one_cycle` rises to `learning_rate` over the first 15 % of the steps, then falls as a cosine.
    `batch_size` is that of all processes together. `clip` bounds the gradient's norm.
    `adam` has decoupled weight decay, and `muon` leaves it all but the hidden linear layers.
    """

    epochs: int = 10
    batch_size: int = 256
    learning_rate: float = 2e-3
    shape: str = "one_cycle"
    weight_decay: float = 0.0
    clip: float | None = None
    optimizer: str = "adam"

    def check(self, key: str) -> None:
        check_integer(f"{key}.epochs", self.epochs, low=0)
        check_integer(f"{key}.batch_size", self.batch_size, low=2)
        check_number(f"{key}.learning_rate", self.learning_rate, positive=True)
        check_choice(f"{key}.shape", self.shape, ("one_cycle", "constant"))
        check_choice(f"{key}.optimizer", self.optimizer, ("adam", "muon"))
        check_number(f"{key}.weight_decay", self.weight_decay, low=0)
        if self.clip is not None:
            check_number(f"{key}.clip", self.clip, positive=True)

    def rate(self, progress: float) -> float:
        """The learning rate when the share `progress` of the steps is done."""
        if self.shape == "constant":
            return self.learning_rate
        if progress < WARM_UP:
            return self.learning_rate * (0.04 + 0.96 * progress / WARM_UP)
        falling = (progress - WARM_UP) / (1 - WARM_UP)
        return self.learning_rate * (1 + math.cos(math.pi * falling)) / 2


@dataclass(frozen=True)
class Hardware:
    """The `trainer` group. More than one device trains each network with Lightning's DDP."""

    accelerator: str = "auto"
    devices: int = 1
    mixed_precision: bool = True
    cuda_graphs: bool = True

    def __post_init__(self) -> None:
        check_choice("trainer.accelerator", self.accelerator, ("auto", "cpu", "cuda"))
        check_integer("trainer.devices", self.devices)
        check_choice("trainer.mixed_precision", self.mixed_precision, (True, False))
        check_choice("trainer.cuda_graphs", self.cuda_graphs, (True, False))
