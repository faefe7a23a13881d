"""Delay and angle spreads of rays, as calibration takes them: before the antenna patterns."""

import torch
from jaxtyping import Float
from torch import Tensor

from csilab.channels.clusters import Scattering
from csilab.channels.coefficients import per_ray

SPREADS = ("ds", "asd", "zsd", "asa", "zsa")


def spreads(scattering: Scattering) -> dict[str, Float[Tensor, " link"]]:
    """Each link's rms delay spread in seconds, and circular spreads (TR 38.901 A.1) in degrees."""
    rays = scattering.rays
    links, slots = rays.delay_s.shape
    link = per_ray(rays.slot // slots, rays.runs)
    power = scattering.co.double().square()
    total = power.new_zeros(links).index_add_(0, link, power)

    def mean(values: Tensor) -> Tensor:
        return power.new_zeros(len(values), links).index_add_(1, link, values * power) / total

    delay = per_ray(rays.delay_s.flatten()[rays.slot], rays.runs).double()
    first, second = mean(torch.stack([delay, delay.square()]))
    angles = rays.angles.double()
    sin = angles.sin()
    sin[1::2].abs_()
    length = torch.hypot(mean(angles.cos()), mean(sin)).clamp_(max=1)
    values = [(second - first.square()).clamp_(min=0).sqrt(), *(-2 * length.log()).sqrt().rad2deg()]
    return dict(zip(SPREADS, values, strict=True))
