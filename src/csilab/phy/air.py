"""The air between the base station and the UE: uplink sounding and CSI-RS."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from csilab.errors import InputError, check_choice, check_integer, check_number
from csilab.phy.drops import Drops, random_drops
from csilab.phy.linalg import divide, mean_power, per_sample, phasor, unit_power
from csilab.phy.noise import FixedNoise, Noise, Stream
from csilab.phy.ports import PortChannel, Ports
from csilab.phy.records import Channel, Measurement, Pair, Uplink
from csilab.phy.system import SUBCARRIERS_PER_RESOURCE_BLOCK, System

BUDGET = "budget"
ELEMENTS_PER_SLOT = 14 * SUBCARRIERS_PER_RESOURCE_BLOCK


@dataclass(frozen=True)
class Snr:
    """The `snr` group. Each SNR is a sample's mean power per element over the noise power.

    `db` is the uplink's and `csi_rs_db` that of CSI-RS at the cell's whole power (None: no
    noise). Either may be "budget", which gives each user its own. Training draws the uplink's
    from `low_db` to `high_db` where they are set. `downlink_db` replaces the link budget in rates.
    """

    db: float | str = 5.0
    low_db: float | None = None
    high_db: float | None = None
    csi_rs_db: float | str | None = None
    downlink_db: float | None = None
    noise_error_db: float = 0.0

    def __post_init__(self) -> None:
        for name in ("db", "csi_rs_db", "low_db", "high_db", "downlink_db", "noise_error_db"):
            value = getattr(self, name)
            unset = value is None and name not in ("db", "noise_error_db")
            if not unset and not (value == BUDGET and name in ("db", "csi_rs_db")):
                check_number(f"snr.{name}", value, -100, 100)
        low, high = self.low_db, self.high_db
        if (low is None) != (high is None) or (low or 0) > (high or 0):
            raise InputError(f"snr.low_db={low} and snr.high_db={high} must form a range")
        if self.uses_budget and self.downlink_db is not None:
            raise InputError(
                f"snr.downlink_db={self.downlink_db} replaces the link budget, "
                "which snr.db=budget and snr.csi_rs_db=budget need"
            )

    @property
    def uses_budget(self) -> bool:
        return BUDGET in (self.db, self.csi_rs_db)


@dataclass(frozen=True)
class Conditions:
    """The `conditions` group: hardships that are off by default and meet every method alike."""

    timing_offset_ns: float = 0.0
    pilot_overhead: bool = False
    regularization: float = 0.0
    pilot_period_slots: int = 5
    pilot_elements: float = 32

    def __post_init__(self) -> None:
        check_number("conditions.timing_offset_ns", self.timing_offset_ns)
        check_choice("conditions.pilot_overhead", self.pilot_overhead, (False, True))
        check_number("conditions.regularization", self.regularization, low=0)
        check_integer("conditions.pilot_period_slots", self.pilot_period_slots)
        check_number("conditions.pilot_elements", self.pilot_elements, positive=True)


class Batch(NamedTuple):
    """Samples as a link meets them. Only oracles and training labels use the clean channels.

    `drops` says which of the samples are served together.
    """

    downlink: Channel
    clean_uplink: Channel | None
    uplink: Uplink | None
    air: "Air"
    noise: Noise
    drops: Drops


def first_samples(batches: Iterable[Batch], count: int) -> Iterator[Batch]:
    """The first `count` samples, whatever the size of the batches."""
    for batch in batches:
        heard = batch.uplink and Uplink(*(each[:count] for each in batch.uplink))
        clean = None if batch.clean_uplink is None else batch.clean_uplink[:count]
        drops = batch.drops[(batch.drops < count).all(1)]
        yield Batch(batch.downlink[:count], clean, heard, batch.air, batch.noise, drops)
        if (count := count - len(batch.downlink)) <= 0:
            return


class Air:
    """Adds what the SNRs and conditions say to clean channels."""

    def __init__(
        self,
        system: System,
        snr: Snr | None = None,
        conditions: Conditions | None = None,
        has_path_loss: bool = True,
    ) -> None:
        self.system, self.has_path_loss = system, has_path_loss
        self.snr, self.conditions = snr or Snr(), conditions or Conditions()
        if self.snr.uses_budget and not has_path_loss:
            raise InputError("snr=link_budget needs channels with path loss, and these have none")

    @property
    def uses_path_loss(self) -> bool:
        """Whether the link budget sets each user's downlink SNR."""
        return self.has_path_loss and self.snr.downlink_db is None

    @property
    def has_rates(self) -> bool:
        """Whether anything sets the downlink's SNR, without which there is no rate."""
        return self.has_path_loss or self.snr.downlink_db is not None

    def sound(
        self,
        pair: Pair,
        noise: Noise | None = None,
        training: bool = False,
        drops: Drops | None = None,
    ) -> Batch:
        """Sound the uplink. `training` takes the training range of SNRs, where there is one.

        Unless `drops` says who is served together, the users are dealt out at random.
        """
        noise = noise or FixedNoise()
        if drops is None:
            drops = random_drops(len(pair.downlink), self.system.users, pair.downlink.device)
        if pair.uplink is None:
            return Batch(pair.downlink, None, None, self, noise, drops)
        snr, signal = self.snr, mean_power(pair.uplink)
        if training and snr.low_db is not None and snr.high_db is not None:
            uniform = noise.normal(Stream.SNR, signal).angle() / (2 * math.pi) + 0.5
            noise_power = signal * 10 ** (-(snr.low_db + uniform * (snr.high_db - snr.low_db)) / 10)
        elif isinstance(snr.db, str):
            noise_power = torch.full_like(signal, 1 / self.system.uplink_budget)
        else:
            noise_power = signal * 10 ** (-snr.db / 10)
        deviation = per_sample(noise_power.sqrt(), pair.uplink)
        heard = pair.uplink + deviation * noise.normal(Stream.UPLINK, pair.uplink)
        uplink = Uplink(heard, noise_power * 10 ** (snr.noise_error_db / 10))
        return Batch(pair.downlink, pair.uplink, uplink, self, noise, drops)

    def measure(self, batch: Batch, ports: Ports) -> Measurement:
        """What the UE sees of CSI-RS on `ports`."""
        return self.impair(batch, ports, self.beamform(batch, ports))

    def beamform(self, batch: Batch, ports: Ports) -> PortChannel:
        """The downlink at unit mean power, through the ports."""
        return ports.measure(unit_power(batch.downlink))

    def impair(self, batch: Batch, ports: Ports, channel: PortChannel) -> Measurement:
        """Add timing error and noise. The cell's power on a subband is split among its ports."""
        if self.conditions.timing_offset_ns:
            cycles = self.system.subband_hz * self.conditions.timing_offset_ns * 1e-9
            subbands = torch.arange(self.system.subbands, device=channel.device)
            # Early or late at random: a network would learn an offset that is the same for all.
            sign = batch.noise.normal(Stream.TIMING, channel[:, :1, :1, :1]).real.sign()
            channel = channel * phasor(-2 * math.pi * cycles * sign * (subbands - subbands[-1] / 2))
        if self.snr.csi_rs_db is not None:
            variance = self._pilot_noise(mean_power(batch.downlink)) * ports.peak_power()
            deviation = per_sample((variance * self.system.port_sets(ports.shared)).sqrt(), channel)
            channel = channel + deviation * batch.noise.normal(Stream.PILOTS, channel)
        return Measurement(channel, ports.groups.expand(len(channel), -1))

    def expected_pilot_noise(self, uplink: Uplink | None, device: torch.device) -> Tensor | None:
        """`PortRequest.pilot_noise`. Under the link budget, the path loss comes from the uplink."""
        if self.snr.csi_rs_db is None:
            return None
        if self.snr.csi_rs_db != BUDGET:
            return self._pilot_noise(torch.ones(1, device=device))
        if uplink is None:
            return None
        # A power is resolved to about the noise over the root of the element count.
        resolution = uplink.noise_power / math.sqrt(uplink.channel[0].numel())
        gain = torch.maximum(mean_power(uplink.channel) - uplink.noise_power, resolution / 2)
        return self._pilot_noise(gain)

    def downlink_snr(self, downlink: Channel) -> Float[Tensor, " sample"] | None:
        """Each sample's SNR per element at the cell's whole power, or None if nothing sets it."""
        gain = mean_power(downlink)
        if self.snr.downlink_db is not None:
            return torch.full_like(gain, 10 ** (self.snr.downlink_db / 10))
        return gain * self.system.downlink_budget if self.has_path_loss else None

    def data_share(self, ports: Ports) -> float:
        """The share of resource elements left for data, at one for each port, block and period."""
        if not self.conditions.pilot_overhead:
            return 1.0
        elements = ELEMENTS_PER_SLOT * self.conditions.pilot_period_slots
        return max(0.0, 1 - ports.count * self.system.port_sets(ports.shared) / elements)

    def _pilot_noise(self, gain: Tensor) -> Tensor:
        csi_rs_db = self.snr.csi_rs_db
        energy = self.conditions.pilot_elements * self.system.resource_blocks_per_subband
        if isinstance(csi_rs_db, int | float):
            return torch.full_like(gain, 10 ** (-csi_rs_db / 10) / energy)
        return divide(torch.ones_like(gain), gain * self.system.downlink_budget * energy)
