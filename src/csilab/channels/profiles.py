"""Cluster delays, powers and angles: steps 5 to 7 of TR 38.901 §7.5."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray
from torch import Tensor

from csilab.channels.antennas import NEPERS_PER_DB
from csilab.channels.clusters import Clusters
from csilab.channels.draws import Array, Draws
from csilab.channels.scenarios import LOS, O2I, Layout, Mask, Scenario

WEAKEST_CLUSTER = 10 ** (-25 / 10)
MAX_SPREAD_DEG = np.array([[104.0], [52.0], [104.0], [52.0]])
MIN_CLUSTER_DS_NS = 0.25

# The LOS corrections, as polynomials in K in dB: (7.5-3), (7.5-10) and (7.5-15).
C_TAU = (0.7705, -0.0433, 0.0002, 0.000017)
C_PHI = (1.1035, -0.028, -0.002, 0.0001)
C_THETA = (1.3086, 0.0339, -0.0077, 0.0002)


class Links(NamedTuple):
    """Each link after step 4. `los` is the state outdoors, which an indoor user has too."""

    layout: Layout
    los: Mask
    state: NDArray[np.intp]
    large_scale: Array


def draw_clusters(
    scenario: Scenario, links: Links, draws: Draws
) -> tuple[Clusters, Float[Tensor, "link cluster"]]:
    """The clusters, and a second set of their powers under independent cluster shadowing."""
    state = links.state
    direct = state == LOS
    _, k_db, lg_ds, lg_asd, lg_asa, lg_zsd, lg_zsa = links.large_scale.T
    direct_power = np.where(direct, 1 / (1 + 10 ** (-k_db / 10)), 0.0)
    counts = scenario.by_state("clusters")
    count = int(counts.max())

    def row(name: str, moment: str | None = None) -> Array:
        return scenario.by_state(name, moment)[state]

    def column(values: Array) -> Tensor:
        return draws.tensor(values)[..., None]

    # Step 5, in units of r_τ·DS. Sorting the uniform numbers sorts the delays.
    present = np.arange(count) < counts[state, None]
    uniform = draws.tensor(np.sort(np.where(present, draws.uniform(count), 1.0)) * present)
    delay = -torch.log1p(-uniform)
    delay = (delay - delay[:, :1]).clamp_(min=0)
    scale_s = row("delay_scaling") * 10**lg_ds / np.where(direct, polyval(k_db, C_TAU), 1.0)

    # Step 6.
    normal = draws.tensor(draws.normal(6, count)).transpose(0, 1)
    shadowing = normal[:2] * column(row("cluster_shadowing_db") * -2 * NEPERS_PER_DB)
    power = shadowing.addcmul_(delay, column(1 - row("delay_scaling"))).exp_()
    power *= draws.tensor(present)
    power *= column(1 - direct_power) / power.sum(-1, keepdim=True)
    kept = power * (power >= WEAKEST_CLUSTER * power.amax(-1, keepdim=True))

    # Step 7. A removed cluster gets angles too, since the second set of powers may keep it.
    peaked = power[0]
    peaked[:, 0] += draws.tensor(direct_power)
    depth = torch.where(peaked > 0, peaked.amax(-1, keepdim=True) / peaked, 1).log_()
    spread = np.minimum(10 ** np.stack([lg_asd, lg_zsd, lg_asa, lg_zsa]), MAX_SPREAD_DEG)
    c_phi = row("c_phi") * np.where(direct, polyval(k_db, C_PHI), 1.0)
    c_theta = row("c_theta") * np.where(direct, polyval(k_db, C_THETA), 1.0)
    distance = torch.stack([depth.sqrt() * column(2 / 1.4 / c_phi), depth / column(c_theta)])
    sign = ((draws.words(4, count) & 2) - 1).transpose(0, 1)
    angles = (normal[2:] / 7).addcmul_(sign, distance.repeat(2, 1, 1))
    angles *= column(np.radians(spread))
    mean_lg_zsd, zod_offset_deg = scenario.zenith_departure(links.layout, links.los)
    center = column(_mean_angles(scenario, links, zod_offset_deg))
    angles += center - angles[..., :1] * column(direct.astype(float))

    within = [row("cluster_asd_deg"), 3 / 8 * 10**mean_lg_zsd]
    within += [row("cluster_asa_deg"), row("cluster_zsa_deg")]
    clusters = Clusters(
        delay_s=delay * column(scale_s),
        power=kept[0],
        angles=angles,
        spread=draws.tensor(np.radians(within)),
        direct_power=draws.tensor(direct_power),
        xpr_mean_db=draws.tensor(row("xpr_db", "mean")),
        xpr_std_db=draws.tensor(row("xpr_db", "std")),
        cluster_delay_s=draws.tensor(np.maximum(row("cluster_ds_ns"), MIN_CLUSTER_DS_NS) * 1e-9),
    )
    return clusters, kept[1]


def _mean_angles(scenario: Scenario, links: Links, zod_offset_deg: Array) -> Array:
    """`[4, link]`: the AOD, ZOD, AOA and ZOA about which the clusters lie."""
    layout = links.layout
    zod = np.arctan2(layout.distance_m, layout.height_m - scenario.height_m)
    zoa = np.where(links.state == O2I, np.pi / 2, np.pi - zod)
    return np.stack([layout.azimuth, zod + np.radians(zod_offset_deg), layout.azimuth + np.pi, zoa])
