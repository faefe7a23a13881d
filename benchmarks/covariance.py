"""The whole covariance link, beside a dense eigendecomposition of one matrix for each user."""

from functools import partial

import torch
from common import DEVICES, Row, best_time, show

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
BATCH = {"cpu": 125, "cuda": 8_192}
MATRICES = 256


@torch.no_grad()
def link_time(system, users, batch_size, device, **keys):
    """Seconds for each user, from the noisy uplink to the estimate. No step's cost depends on the
    weights, so they are left untrained."""
    selector = LearnedCovariance(system, **keys)
    link = FeedbackLink(system, selector, Type2(system), Lmmse()).to(device)
    pair = UrbanMacro(system).sample(users, device=device)
    chunks = zip(*(each.split(batch_size) for each in pair), strict=True)
    batches = [Air(system).sound(Pair(*chunk)) for chunk in chunks]
    mapped = partial(map_batches, device=torch.device(device)) if batch_size > 1 else map
    return best_time(lambda: list(mapped(lambda batch: link(batch).estimate, batches))) / users


def measure():
    keep_freed_memory()
    rows, system = [], System()
    for name, device in DEVICES.items():
        root = torch.randn(MATRICES, 128, 128, dtype=torch.complex64, device=device)
        dense = best_time(lambda matrices=root @ root.mH: torch.linalg.eigh(matrices)) / MATRICES
        peer = f"{1 / dense:,.0f} users/s, a batched `eigh` of 128 × 128"
        for label, keys in (("", {}), (", `passes=1`", {"passes": 1})):
            ours = link_time(system, USERS[device], BATCH[device], device, **keys)
            work = f"The covariance link{label}, {name}"
            rows.append(Row(work, f"{1 / ours:,.0f} users/s", peer, f"{dense / ours:.1f} ×"))
        latency = link_time(system, 20, 1, device)
        rows.append(Row(f"The covariance link for one user, {name}", f"{1e3 * latency:.1f} ms"))
    return rows


if __name__ == "__main__":
    show(measure())
