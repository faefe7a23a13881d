"""The whole covariance link, beside a dense eigendecomposition of one matrix for each user."""

from functools import partial

import torch
from common import DEVICES, Row, best_time, best_times, show
from links import learned_covariance

from csilab.channels.urban import UrbanMacro
from csilab.cli import keep_freed_memory
from csilab.codebooks.type2 import Type2
from csilab.kernels.parallel import map_batches
from csilab.link import FeedbackLink
from csilab.phy.air import Air
from csilab.phy.records import Pair
from csilab.phy.system import System
from csilab.reconstructors.lmmse import Lmmse

USERS = {"cpu": 5_000, "cuda": 40_960}
# About the batches that `csilab-evaluate` gives this link.
BATCH = {"cpu": 365, "cuda": 8_192}
MATRICES = 256


def link_run(system, users, batch_size, device, **keys):
    """From the noisy uplink to the estimate. No step's cost depends on the weights, so they are
    left untrained."""
    selector = learned_covariance(system, **keys)
    link = FeedbackLink(system, selector, Type2(system), Lmmse()).to(device)
    pair = UrbanMacro(system).sample(users, device=device)
    chunks = zip(*(each.split(batch_size) for each in pair), strict=True)
    batches = [Air(system).sound(Pair(*chunk)) for chunk in chunks]
    mapped = partial(map_batches, device=torch.device(device)) if batch_size > 1 else map
    return lambda: list(mapped(lambda batch: link(batch).estimate, batches))


def eigh_side_by_side(parts):
    list(map_batches(torch.linalg.eigh, parts, parts[0].device))


def measure():
    keep_freed_memory()
    rows, system = [], System()
    for name, device in DEVICES.items():
        root = torch.randn(MATRICES, 128, 128, dtype=torch.complex64, device=device)
        users, matrices = USERS[device], root @ root.mH
        parts = matrices.split(16 if device == "cpu" else MATRICES)
        whole, one_pass, batched, dealt = best_times(
            link_run(system, users, BATCH[device], device),
            link_run(system, users, BATCH[device], device, passes=1),
            partial(torch.linalg.eigh, matrices),
            partial(eigh_side_by_side, parts),
            repeats=10,
        )
        for work, ours, peer, theirs in (
            ("The covariance link", whole, "a batched `eigh` of 128 × 128", batched),
            ("The same", whole, "that `eigh` in batches side by side", dealt),
            ("With `selector.passes=1`", one_pass, "a batched `eigh`", batched),
        ):
            rate, beside = users / ours, MATRICES / theirs
            texts = f"{rate:,.0f} users/s", f"{beside:,.0f} users/s, {peer}"
            rows.append(Row(f"{work}, {name}", *texts, f"{rate / beside:.1f} ×"))
        latency = best_time(link_run(system, 20, 1, device)) / 20
        rows.append(Row(f"The covariance link for one user, {name}", f"{1e3 * latency:.1f} ms"))
    return rows


if __name__ == "__main__":
    show(measure())
