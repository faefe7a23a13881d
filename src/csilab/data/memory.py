"""Channels that a Python program holds as tensors or NumPy arrays."""

import numpy as np
import torch
from torch import Tensor

from csilab.channels.base import HIGHEST_PATH_GAIN_DB
from csilab.data.batches import CPU, Rows
from csilab.errors import InputError
from csilab.phy.air import Air
from csilab.phy.linalg import lookup, mean_power
from csilab.phy.records import Pair

LEAST_POWER, MOST_POWER = 1e-34, 1e20
"""The mean powers at which a link's float32 arithmetic holds."""


class InMemory:
    """A `Pair` to be read by rows. Channels that do not fit `air` are refused."""

    def __init__(self, pair: Pair, air: Air) -> None:
        if not isinstance(pair, tuple | list) or len(pair) not in (1, 2):
            raise InputError(f"the channels must be a Pair, and not a {type(pair).__name__}")
        self.links = {name: x for name, x in Pair(*pair)._asdict().items() if x is not None}
        self.device = pair[0].device if isinstance(pair[0], Tensor) else CPU
        last = "resource_block" if air.conditions.resource_blocks else "subband"
        shape = air.grid.sample_shape
        for name, channel in self.links.items():
            if not len(self) or channel.shape != (len(self), *shape):
                raise InputError(
                    f"the {name} is {list(channel.shape)}, and the link needs one or more samples "
                    f"of [ue_antenna, antenna, {last}] = {list(shape)} in each"
                )
        self.needs_path_loss = air.uses_path_loss

    def __len__(self) -> int:
        return len(self.links["downlink"])

    def read(self, rows: Rows) -> Pair:
        return Pair(*(self._read(name, rows) for name in self.links))

    def _read(self, name: str, rows: Rows) -> Tensor:
        link = self.links[name]
        if isinstance(link, Tensor):
            channel = lookup(link, torch.from_numpy(rows).to(link.device)).to(torch.complex64)
        else:
            channel = torch.from_numpy(np.ascontiguousarray(link[rows], np.complex64))
        powers = mean_power(channel)
        if not (usable := (powers > LEAST_POWER) & (powers < MOST_POWER)).all():
            first = int(usable.byte().argmin())
            raise InputError(
                f"sample {rows[first]} of the {name} has a mean power of {float(powers[first]):g}, "
                f"which is not between {LEAST_POWER:g} and {MOST_POWER:g}: drop or rescale it"
            )
        level_db = 10 * float(powers.max().log10())
        if name == "downlink" and self.needs_path_loss and level_db > HIGHEST_PATH_GAIN_DB:
            raise InputError(
                f"a downlink has a power of {level_db:.0f} dB, so it has no path loss for the "
                "link budget: give the Air Snr(downlink_db=...), or has_path_loss=False"
            )
        return channel
