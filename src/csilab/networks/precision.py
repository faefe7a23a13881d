"""bfloat16 for training steps, where the hardware makes it faster."""

import torch
from torch import Tensor, nn


class RealNetwork(nn.Module):
    """A network on real values. It computes in bfloat16 while `mixed` is set, which training does.

    The rest of a link never does: its transforms and factorizations need float32.
    """

    mixed: bool = False

    def compute(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        if not self.mixed:
            return self.compute(x)
        with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False):
            return self.compute(x).float()


def set_mixed(module: nn.Module, mixed: bool) -> None:
    for network in module.modules():
        if isinstance(network, RealNetwork):
            network.mixed = mixed
