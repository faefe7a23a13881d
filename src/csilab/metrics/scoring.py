"""All the metrics of a batch, and their means with 95 % intervals."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit
from torch import Tensor

from csilab.metrics.accuracy import nmse, normalized_gain, port_power, sgcs
from csilab.metrics.rates import single_user_rate, user_rates
from csilab.phy.air import Batch
from csilab.phy.linalg import subband_layers, unit_power, wideband_layer
from csilab.phy.ports import Ports
from csilab.phy.records import Estimate
from csilab.phy.selection import Outcome

Samples = dict[str, NDArray[np.float32]]
"""One method's metrics for each sample, with `sum_rate` for each drop."""

METRICS = ("bits", "port_power", "sgcs", "nmse_db", "sum_rate", "normalized_gain", "rate")


class Scorer:
    """Scores any number of estimates against one batch's true downlinks."""

    def __init__(self, batch: Batch, rank: int = 1) -> None:
        self.air, self.drops = batch.air, batch.drops
        self.snr = batch.air.downlink_snr(batch.downlink)
        self.downlink = unit_power(batch.downlink)
        self.layers = subband_layers(self.downlink, rank)

    def __call__(self, outcome: Outcome) -> dict[str, Tensor]:
        """The metrics that apply, for each sample; `sum_rate` is for each drop."""
        ports, bits = outcome.selection.ports, outcome.report.bits
        scores = self.of_estimate(outcome.estimate, ports, outcome.coherent)
        if (share := port_power(self.downlink, ports, outcome.port_channel)) is not None:
            scores["port_power"] = share
        return scores if bits is None else scores | {"bits": bits.float()}

    def of_estimate(
        self, estimate: Estimate, ports: Ports, coherent: bool = False
    ) -> dict[str, Tensor]:
        """Accuracy and rates. Only a `coherent` estimate has an NMSE."""
        rank, strongest = estimate.shape[1], self.layers[:, :1]
        by_layer = sgcs(self.layers[:, :rank], estimate)
        scores = {"sgcs": by_layer.mean(1)}
        if rank > 1:
            scores |= {f"sgcs_layer{i + 1}": by_layer[:, i] for i in range(rank)}
        if self.downlink.shape[1] == 1:
            scores["normalized_gain"] = by_layer[:, 0]
        else:
            scores["normalized_gain"] = normalized_gain(self.downlink, strongest, estimate[:, :1])
        if coherent and rank == 1:
            scores["nmse"] = nmse(wideband_layer(self.downlink), estimate)
        if self.snr is not None:
            system, net = self.air.system, self.air.data_share(ports)
            scores["rate"] = net * single_user_rate(self.downlink, estimate, self.snr)
            if len(self.drops) and system.users * rank <= system.antennas:
                alpha, layers = self.air.conditions.regularization, self.layers[:, :rank]
                rates = net * user_rates(layers, estimate, self.snr, self.drops, alpha)
                scores |= {"user_rate": rates.flatten(), "sum_rate": rates.sum(1)}
        return scores


def interval(values: NDArray[np.floating]) -> float | None:
    """Half the width of the mean's 95 % interval, by Student's t. One value has none."""
    if len(values) < 2:
        return None
    error = values.std(ddof=1, dtype=np.float64) / math.sqrt(len(values))
    return float(stdtrit(len(values) - 1, 0.975) * error)


def paired_ratio(
    values: NDArray[np.floating], baseline: NDArray[np.floating]
) -> tuple[float, float | None]:
    """The ratio of two means over the same drops, and its 95 % interval by the delta method."""
    mean = baseline.mean(dtype=np.float64)
    ratio = float(values.mean(dtype=np.float64) / mean)
    return ratio, interval((values - ratio * baseline) / mean)


def summarize(samples: Mapping[str, NDArray[np.floating]]) -> dict[str, float | None]:
    """Each metric's mean and interval, with None where it does not apply."""
    summary: dict[str, float | None] = {f"{m}{end}": None for m in METRICS for end in ("", "_ci95")}
    for name, values in samples.items():
        mean, half = float(values.mean(dtype=np.float64)), interval(values)
        if name == "user_rate":
            summary["user_rate_p5"] = float(np.percentile(values, 5))
        elif name != "nmse":
            summary |= {name: mean, f"{name}_ci95": half}
        elif mean > 0:
            summary["nmse_db"] = 10 * math.log10(mean)
            summary["nmse_db_ci95"] = None if half is None else 10 / math.log(10) * half / mean
    return summary
