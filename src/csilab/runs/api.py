"""Scoring from Python, on channels that are in memory."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from csilab.channels.base import HIGHEST_PATH_GAIN_DB, Split
from csilab.data.batches import CPU, Batches
from csilab.errors import InputError, check_integer
from csilab.evaluation.instant import score
from csilab.link import FeedbackLink
from csilab.networks.precision import use_full_float32
from csilab.phy.air import Air
from csilab.phy.linalg import lookup, mean_power
from csilab.phy.records import Pair
from csilab.runs.jobs import Samples

LEAST_POWER, MOST_POWER = 1e-34, 1e20
"""The mean powers at which a link's float32 arithmetic holds."""

LEVEL_SAMPLES = 100


class InMemory:
    """Tensors or NumPy arrays, to be read by rows."""

    def __init__(self, pair: Pair) -> None:
        self.links = {name: link for name, link in pair._asdict().items() if link is not None}

    def __len__(self) -> int:
        return len(self.links["downlink"])

    def read(self, rows: NDArray[np.int64]) -> Pair:
        return Pair(*(self._read(name, rows) for name in self.links))

    def _read(self, name: str, rows: NDArray[np.int64]) -> Tensor:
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
        return channel


def evaluate(link: FeedbackLink, pair: Pair, air: Air | None = None, seed: int = 0) -> Samples:
    """Each metric for each sample, and `sum_rate` for each drop, on the channels' own device.

    The noise is that of `csilab-evaluate` on a file of these channels, with `seed` as `data.seed`.
    """
    air, samples = air or Air(link.system), InMemory(pair)
    check_integer("seed", seed, low=0, high=2**32 - 1)
    _check(link, samples, air)
    device = pair.downlink.device if isinstance(pair.downlink, Tensor) else CPU
    use_full_float32()
    # In training mode, batch normalization would learn from the scored channels.
    modes = {module: module.training for module in link.modules()}
    try:
        return score(
            {"link": link.eval()}, Batches(samples, air, seed, Split.FILE, device).mixed()
        )["link"]
    finally:
        for module, training in modes.items():
            module.training = training


def _check(link: FeedbackLink, samples: InMemory, air: Air) -> None:
    shape = link.system.sample_shape
    for name, channel in samples.links.items():
        if not len(samples) or channel.shape != (len(samples), *shape):
            raise InputError(
                f"the {name} is {list(channel.shape)}, and the link needs one or more samples of "
                f"[ue_antenna, antenna, subband] = {list(shape)} in each"
            )
    if air.system != link.system:
        raise InputError("the air and the link have different systems")
    spread = np.linspace(0, len(samples) - 1, min(len(samples), LEVEL_SAMPLES), dtype=np.int64)
    level_db = 10 * float(mean_power(samples.read(spread).downlink).median().log10())
    if air.has_path_loss and air.snr.downlink_db is None and level_db > HIGHEST_PATH_GAIN_DB:
        raise InputError(
            f"the downlink's median power is {level_db:.0f} dB, so it has no path loss for the "
            "link budget: give the Air Snr(downlink_db=...), or has_path_loss=False for no rates"
        )
