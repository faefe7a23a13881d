"""The air between the base station and the UE: uplink sounding and CSI-RS."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from csilab.errors import InputError
from csilab.phy.blocks import windowed
from csilab.phy.conditions import BUDGET, Conditions, Snr
from csilab.phy.dft import from_middle
from csilab.phy.drops import Drops, random_drops
from csilab.phy.linalg import divide, mean_power, per_sample, phasor, unit_power
from csilab.phy.noise import FixedNoise, Noise, Stream
from csilab.phy.ports import PortChannel, Ports
from csilab.phy.records import Channel, Measurement, Pair, Uplink
from csilab.phy.system import SUBCARRIERS_PER_RESOURCE_BLOCK, System

ELEMENTS_PER_SLOT = 14 * SUBCARRIERS_PER_RESOURCE_BLOCK


class Batch(NamedTuple):
    """Samples as a link meets them. Only oracles and training labels use the clean channels.

    `drops` says which of the samples are served together. The channels' last axis holds subbands
    or, with `conditions.resource_blocks`, resource blocks.
    """

    downlink: Channel
    clean_uplink: Channel | None
    uplink: Uplink | None
    air: "Air"
    noise: Noise
    drops: Drops

    def on_subbands(self) -> "Batch":
        """The view that parts get. It is for training and choosing ports, and never scored."""
        subbands, clean = self.air.system.subbands, self.clean_uplink
        return self._replace(
            downlink=windowed(self.downlink, subbands),
            clean_uplink=None if clean is None else windowed(clean, subbands),
            uplink=self.air.on_subbands(self.uplink),
        )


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
    """Adds what the SNRs and conditions say to clean channels.

    `grid` is the system that the channels are sampled for: `system` itself, or its resource blocks.
    `precoders` counts the parts of the band that each have one precoder.
    """

    def __init__(
        self,
        system: System,
        snr: Snr | None = None,
        conditions: Conditions | None = None,
        has_path_loss: bool = True,
    ) -> None:
        self.system, self.has_path_loss = system, has_path_loss
        self.conditions = conditions = conditions or Conditions()
        self.snr = conditions.applied_to(snr or Snr(), has_path_loss)
        self.grid, self.precoders = system, system.subbands
        if conditions.resource_blocks:
            self.grid = system.regridded(1)
            self.precoders, left = divmod(system.blocks, conditions.precoder_blocks)
            if left:
                raise InputError(
                    f"conditions.precoder_blocks={conditions.precoder_blocks} does not divide the "
                    f"{system.blocks} resource blocks of this band"
                )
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
        if (length := pair.downlink.shape[-1]) != self.grid.subbands:
            what = "resource blocks" if self.conditions.resource_blocks else "subbands"
            raise InputError(
                f"these conditions need a last axis of {self.grid.subbands} {what}, not {length}"
            )
        if drops is None:
            drops = random_drops(len(pair.downlink), self.system.users, pair.downlink.device)
        if pair.uplink is None:
            return Batch(pair.downlink, None, None, self, noise, drops)
        snr, signal = self.snr, mean_power(pair.uplink)
        clean = self._received(pair.uplink, noise)
        if training and snr.low_db is not None and snr.high_db is not None:
            uniform = noise.normal(Stream.SNR, signal).angle() / (2 * math.pi) + 0.5
            noise_power = signal * 10 ** (-(snr.low_db + uniform * (snr.high_db - snr.low_db)) / 10)
        elif isinstance(snr.db, str):
            gain = 10 ** (self.conditions.sounding_gain_db / 10)
            noise_power = torch.full_like(signal, 1 / (gain * self.system.uplink_budget))
        else:
            noise_power = signal * 10 ** (-snr.db / 10)
        deviation = per_sample(noise_power.sqrt(), clean)
        heard = clean + deviation * noise.normal(Stream.UPLINK, clean)
        uplink = Uplink(heard, noise_power * 10 ** (snr.noise_error_db / 10))
        return Batch(pair.downlink, clean, uplink, self, noise, drops)

    def on_subbands(self, uplink: Uplink | None) -> Uplink | None:
        """An uplink's view on subbands, with the noise power that is left in it."""
        if uplink is None or (share := self.system.subbands / uplink.channel.shape[-1]) == 1:
            return uplink
        return Uplink(windowed(uplink.channel, self.system.subbands), uplink.noise_power * share)

    def measure(self, batch: Batch, ports: Ports) -> Measurement:
        """What the UE sees of CSI-RS on `ports`."""
        return self.impair(batch, ports, self.beamform(batch, ports))

    def beamform(self, batch: Batch, ports: Ports) -> PortChannel:
        """The downlink at unit mean power, through the ports."""
        downlink = unit_power(batch.downlink)
        if self.grid.subbands == self.system.subbands:
            return ports.measure(downlink)
        return ports.measure_blocks(downlink, self.system.subbands)

    def impair(self, batch: Batch, ports: Ports, channel: PortChannel) -> Measurement:
        """Add the error of the UE's clock, and noise."""
        channel = self._late(channel, self.conditions.timing_offset_ns, batch.noise, Stream.TIMING)
        if self.snr.csi_rs_db is not None:
            noise = self._pilot_noise(mean_power(batch.downlink), ports.count, ports.shared)
            # A subband's measurement is the mean of its blocks', each of which is noisier.
            noise = noise * (self.grid.subbands / self.system.subbands)
            variance = noise * ports.peak_power() * self.system.port_sets(ports.shared)
            deviation = per_sample(variance.sqrt(), channel)
            channel = channel + deviation * batch.noise.normal(Stream.PILOTS, channel)
        return Measurement(channel, ports.groups.expand(len(channel), -1))

    def expected_pilot_noise(
        self, uplink: Uplink | None, count: int, shared: bool, device: torch.device
    ) -> Tensor | None:
        """`PortRequest.pilot_noise`. Under the link budget, the path loss comes from the uplink."""
        if self.snr.csi_rs_db is None:
            return None
        if self.snr.csi_rs_db != BUDGET:
            return self._pilot_noise(torch.ones(1, device=device), count, shared)
        if uplink is None:
            return None
        # A power is resolved to about the noise over the root of the element count.
        resolution = uplink.noise_power / math.sqrt(uplink.channel[0].numel())
        gain = torch.maximum(mean_power(uplink.channel) - uplink.noise_power, resolution / 2)
        return self._pilot_noise(gain, count, shared)

    def downlink_snr(self, downlink: Channel) -> Float[Tensor, " sample"] | None:
        """Each sample's SNR per element at the cell's whole power, or None if nothing sets it."""
        gain = mean_power(downlink)
        if self.snr.downlink_db is not None:
            return torch.full_like(gain, 10 ** (self.snr.downlink_db / 10))
        return gain * self.system.downlink_budget if self.has_path_loss else None

    @property
    def port_cost(self) -> float:
        """The share of the resource elements that one port takes: one in each block and period."""
        elements = ELEMENTS_PER_SLOT * self.conditions.pilot_period_slots
        return 1 / elements if self.conditions.pilot_overhead else 0.0

    def data_share(self, ports: Ports) -> float:
        """The share of resource elements left for data."""
        return max(0.0, 1 - self.port_cost * ports.count * self.system.port_sets(ports.shared))

    def _pilot_noise(self, gain: Tensor, count: int, shared: bool) -> Tensor:
        """A subband's noise, if one antenna had the energy of all the cell's CSI-RS.

        Each port takes one resource element in each block, at the power of a data element.
        """
        csi_rs_db = self.snr.csi_rs_db
        elements = self.conditions.pilot_elements or count * self.system.port_sets(shared)
        energy = elements * self.system.resource_blocks_per_subband
        if isinstance(csi_rs_db, int | float):
            return torch.full_like(gain, 10 ** (-csi_rs_db / 10) / energy)
        return divide(torch.ones_like(gain), gain * self.system.downlink_budget * energy)

    def _received(self, uplink: Channel, noise: Noise) -> Channel:
        """The uplink through the base station's own clock and receivers."""
        conditions = self.conditions
        uplink = self._late(uplink, conditions.uplink_timing_offset_ns, noise, Stream.UPLINK_TIMING)
        if not (conditions.calibration_gain_db or conditions.calibration_phase_deg):
            return uplink
        normal = math.sqrt(2) * noise.normal(Stream.CALIBRATION, uplink[:, :1, :, :1])
        gain = 10 ** (conditions.calibration_gain_db * normal.real / 20)
        phase = math.radians(conditions.calibration_phase_deg) * normal.imag
        return uplink * (gain * phasor(phase))

    def _late(self, channel: Tensor, most_ns: float, noise: Noise, stream: Stream) -> Tensor:
        """exp(−j2π·f·τ) times the channel, with each sample's own τ within ± `most_ns`."""
        if not most_ns:
            return channel
        normal = noise.normal(stream, channel[:, :1, :1, :1])
        uniform = self.conditions.timing == "uniform"
        delay_s = 1e-9 * most_ns * (normal.angle() / math.pi if uniform else normal.real.sign())
        offsets_hz = self.grid.subband_hz * from_middle(self.grid.subbands, channel.device).float()
        return channel * phasor(-2 * math.pi * offsets_hz * delay_s)
