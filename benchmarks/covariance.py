"""The whole covariance link, beside a dense eigendecomposition of one matrix for each user."""

from functools import partial

import torch
from common import DEVICES, Row, best_time, best_times, show

from csilab.channels.urban import UrbanMacro
from csilab.cli import keep_freed_memory
from csilab.codebooks.type2 import Type2
from csilab.link import FeedbackLink
from csilab.phy.air import Air
from csilab.phy.parallel import map_batches
from csilab.phy.records import Pair
from csilab.phy.system import System
from csilab.reconstructors.lmmse import Lmmse
from csilab.selectors.covariance.learned import LearnedCovariance

USERS = {"cpu": 5_000, "cuda": 40_960}
BATCH = {"cpu": 250, "cuda": 8_192}
MATRICES = 256


def link_run(system, users, batch_size, device, **keys):
    """From the noisy uplink to the estimate. No step's cost depends on the weights, so they are
    left untrained."""
    selector = LearnedCovariance(system, **keys)
    link = FeedbackLink(system, selector, Type2(system), Lmmse()).to(device)
    pair = UrbanMacro(system).sample(users, device=device)
    chunks = zip(*(each.split(batch_size) for each in pair), strict=True)
    batches = [Air(system).sound(Pair(*chunk)) for chunk in chunks]
    mapped = partial(map_batches, device=torch.device(device)) if batch_size > 1 else map
    return lambda: list(mapped(lambda batch: link(batch).estimate, batches))


def measure():
    keep_freed_memory()
    rows, system = [], System()
    for name, device in DEVICES.items():
        root = torch.randn(MATRICES, 128, 128, dtype=torch.complex64, device=device)
        users, designs = USERS[device], {"": {}, ", `passes=1`": {"passes": 1}}
        runs = [link_run(system, users, BATCH[device], device, **keys) for keys in designs.values()]
        dense, *times = best_times(partial(torch.linalg.eigh, root @ root.mH), *runs, repeats=10)
        peer = f"{MATRICES / dense:,.0f} users/s, a batched `eigh` of 128 × 128"
        for label, ours in zip(designs, times, strict=True):
            work, ratio = f"The covariance link{label}, {name}", users / ours * dense / MATRICES
            rows.append(Row(work, f"{users / ours:,.0f} users/s", peer, f"{ratio:.1f} ×"))
        latency = best_time(link_run(system, 20, 1, device)) / 20
        rows.append(Row(f"The covariance link for one user, {name}", f"{1e3 * latency:.1f} ms"))
    return rows


if __name__ == "__main__":
    show(measure())
