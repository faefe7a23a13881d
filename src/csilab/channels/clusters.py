"""From clusters to rays: TR 38.901 §7.5 from the ray offsets of step 7 to step 10."""

import functools
import math
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from csilab.channels.antennas import NEPERS_PER_DB
from csilab.channels.coefficients import Rays, Transfer, per_ray
from csilab.channels.draws import Draws
from csilab.channels.tables import read_table

RAYS_PER_CLUSTER = 20
PERMUTATIONS = 4096
WORD = 2**15
"""An int16 lies in [−WORD, WORD)."""

PerLink = Float[Tensor, " link"]


class Clusters(NamedTuple):
    """Each link's clusters, in float64. Angles are AOD, ZOD, AOA and ZOA, in radians.

    A cluster of power 0 is absent, and so is a direct ray of power 0. The direct ray has delay 0
    and the first cluster's angles. `spread` is the spread of each angle within a cluster.
    With a `cluster_delay_s`, the c_DS of Table 7.5-6, the two strongest split into sub-clusters.
    """

    delay_s: Float[Tensor, "link cluster"]
    power: Float[Tensor, "link cluster"]
    angles: Float[Tensor, "4 link cluster"]
    spread: Float[Tensor, "4 link"]
    direct_power: PerLink
    xpr_mean_db: PerLink
    xpr_std_db: PerLink
    cluster_delay_s: PerLink | None = None


@functools.cache
def _shuffled_offsets(device: torch.device) -> Float[Tensor, " permutation*ray"]:
    """Table 7.5-3 in random orders: first free ones, then ones that keep to the sub-clusters.

    Each of a cluster's four angles takes one at random, so a pair of angles has 4096² couplings.
    A look-up costs far less than a sort for each cluster.
    """
    table = read_table("rays")
    groups = [np.array(table["offsets"])[np.array(rays) - 1] for rays in table["sub_clusters"]]
    rng = np.random.default_rng(38901)
    kept = np.hstack([rng.permuted(np.tile(group, (PERMUTATIONS, 1)), axis=1) for group in groups])
    orders = np.concatenate([rng.permuted(kept, axis=1), kept])
    return torch.tensor(orders, dtype=torch.float32, device=device)


class Scattering:
    """Clusters spread into rays, with their coupling (step 8) and XPR (step 9) drawn."""

    def __init__(self, clusters: Clusters, draws: Draws) -> None:
        links, count = clusters.power.shape
        self.shape = count, RAYS_PER_CLUSTER
        device, table = clusters.power.device, read_table("rays")
        first = torch.arange(links, device=device)[:, None] * count
        order = draws.words(count, 4).flatten(0, 1).long() & (PERMUTATIONS - 1)
        whole = clusters.power.flatten() > 0

        # A piece is (clusters, the range of their rays, their slots in the links' rows of delays).
        pieces: list[tuple[Tensor, slice, Tensor]] = []
        delays = [clusters.delay_s]
        if clusters.cluster_delay_s is not None:
            strongest = clusters.power.topk(2).indices
            split = (first + strongest).flatten()
            whole[split] = False
            order[split] += PERMUTATIONS
            start = 0
            for part, rays in enumerate(table["sub_clusters"]):
                late = table["sub_cluster_delays"][part] * clusters.cluster_delay_s[:, None]
                delays.append(clusters.delay_s.gather(1, strongest) + late)
                slot = count + 2 * part + torch.arange(2, device=device).repeat(links)
                pieces.append((split, slice(start, start + len(rays)), slot))
                start += len(rays)
        rest = whole.nonzero()[:, 0]
        pieces.append((rest, slice(0, RAYS_PER_CLUSTER), rest % count))
        delay_s = torch.cat([*delays, torch.zeros_like(delays[0][:, :1])], 1).float()
        self.direct = clusters.direct_power.nonzero()[:, 0]
        last = torch.full_like(self.direct, delay_s.shape[1] - 1)
        pieces.append((self.direct * count, slice(0, 1), last))

        runs = tuple((len(cluster), rays.stop - rays.start) for cluster, rays, _ in pieces)
        cluster = torch.cat([piece[0] for piece in pieces])
        link = cluster // count
        slot = link * delay_s.shape[1] + torch.cat([piece[2] for piece in pieces])
        ray = torch.arange(RAYS_PER_CLUSTER, device=device)
        self.source = torch.cat(
            [(c[:, None] * RAYS_PER_CLUSTER + ray[rays]).flatten() for c, rays, _ in pieces]
        )
        self.num_scattered = len(self.source) - len(self.direct)
        self.rays = Rays(_ray_angles(clusters, pieces, order), runs, slot, delay_s)

        amplitude = (clusters.power.flatten()[cluster] / RAYS_PER_CLUSTER).sqrt()
        amplitude[len(cluster) - len(self.direct) :] = clusters.direct_power[self.direct].sqrt()
        per_tap = [amplitude, clusters.xpr_mean_db[link], clusters.xpr_std_db[link]]
        self.co, mean_db, std_db = per_ray(torch.stack(per_tap).float(), runs)
        word = draws.words(*self.shape).flatten().index_select(0, self.source)
        normal = word.float().add_(0.5).div_(WORD).erfinv_()
        xpr_db = mean_db.addcmul_(std_db, normal, value=math.sqrt(2))
        self.cross = xpr_db.mul_(-NEPERS_PER_DB).exp_().mul_(self.co)
        self.cross[self.num_scattered :] = 0

    def draw_phases(self, draws: Draws) -> Int[Tensor, "ray 4"]:
        """Step 10: each ray's four initial phases, in units of π/WORD."""
        # The four words of a ray move as one int64.
        words = draws.words(*self.shape, 4).view(torch.int64).flatten()
        return words.index_select(0, self.source).view(torch.int16).view(-1, 4)

    def transfer(self, phases: Int[Tensor, "ray 4"], direct_phase: PerLink) -> Transfer:
        """The matrices of (7.5-28), and diag(1, −1) at the given phase for the direct ray."""
        radians = self.co.new_empty(4, len(phases)).copy_(phases.T).mul_(math.pi / WORD)
        radians[:, self.num_scattered :] = direct_phase[self.direct]
        radians[3, self.num_scattered :] += math.pi
        transfer = radians.new_empty(2, *radians.shape)
        torch.cos(radians, out=transfer[0])
        torch.sin(radians, out=transfer[1])
        transfer[:, ::3] *= self.co
        transfer[:, 1:3] *= self.cross
        return transfer.unflatten(1, (2, 2))


def _ray_angles(
    clusters: Clusters, pieces: list[tuple[Tensor, slice, Tensor]], order: Int[Tensor, "cluster 4"]
) -> Float[Tensor, "4 ray"]:
    """(7.5-13), (7.5-18) and (7.5-20). The last piece holds the direct rays."""
    offsets = _shuffled_offsets(order.device)
    centers = clusters.angles.flatten(1).remainder(2 * math.pi).float()
    spreads = clusters.spread.float()
    count = clusters.power.shape[1]
    angles = []
    for cluster, rays, _ in pieces[:-1]:
        offset = offsets.index_select(0, order[cluster].T.flatten()).view(4, -1, RAYS_PER_CLUSTER)
        center, spread = centers[:, cluster, None], spreads[:, cluster // count, None]
        angles.append(torch.addcmul(center, spread, offset[..., rays]).flatten(1))
    return torch.cat([*angles, centers[:, pieces[-1][0]]], 1)
