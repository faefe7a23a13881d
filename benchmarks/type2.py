"""The paper's Type II with all metrics, beside a per-sample NumPy loop.

The loop is written from the equations and shares no code with csilab, so the tests also use it as
an independent implementation. It serves two polarizations and one UE antenna.
"""

import numpy as np
from common import Row, best_times, show

from csilab.channels.urban import UrbanMacro
from csilab.cli import keep_freed_memory
from csilab.codebooks.type2 import Type2
from csilab.link import FeedbackLink
from csilab.phy.system import System
from csilab.runs.api import evaluate
from csilab.selectors.classical import Strongest

OVERSAMPLING = 4
SNR_DB = 5.0


def rotations(system):
    """Each rotation's beams as columns, in both polarizations."""

    def dft(size, shift):
        steps = np.arange(size)
        return np.exp(2j * np.pi * np.outer(steps, steps + shift) / size) / np.sqrt(size)

    def shifts(size):
        return np.arange(OVERSAMPLING if size > 1 else 1) / OVERSAMPLING

    return [
        np.kron(np.eye(2), np.kron(dft(system.horizontal, across), dft(system.vertical, up)))
        for across in shifts(system.horizontal)
        for up in shifts(system.vertical)
    ]


def quantized(coefficients, polarization):
    """5 bits for the weaker polarization's peak, and 3 + 4 for each coefficient."""
    strongest = np.argmax(abs(coefficients))
    relative = coefficients / coefficients[strongest]
    weaker = polarization != polarization[strongest]
    peak = np.ones(len(relative))
    if weaker.any():
        peak[weaker] = 2 ** (-min(round(-8 * np.log2(abs(relative[weaker]).max())), 31) / 8)
    amplitude = 2 ** (-np.clip(np.round(-2 * np.log2(abs(relative) / peak)), 0, 7) / 2)
    phase = np.round(np.angle(relative) * 8 / np.pi) * np.pi / 8
    return peak * amplitude * np.exp(1j * phase)


def one_user(downlink, noisy_uplink, beams, delays, count):
    """The estimate of one `[antenna, subband]` channel, and the share of power on its ports."""
    best, delayed = -1.0, noisy_uplink @ delays.conj().T
    for candidate in beams:
        powers = abs(candidate.conj().T @ delayed).ravel() ** 2
        strongest = np.argsort(powers)[-count:]
        if (total := powers[strongest].sum()) > best:
            best, rotation, ports = total, candidate, strongest
    everything = (rotation.conj().T @ downlink @ delays.conj().T).ravel()
    reported = np.zeros_like(everything)
    reported[ports] = quantized(everything[ports], ports // (everything.size // 2))
    share = np.sum(abs(everything[ports]) ** 2) / np.sum(abs(everything) ** 2)
    return rotation @ reported.reshape(downlink.shape) @ delays, share


def sum_rate(downlinks, estimates, budget):
    """Zero-forcing on each subband of one drop of `[user, antenna, subband]`."""
    users, _, subbands = downlinks.shape
    total = 0.0
    for subband in range(subbands):
        precoders = np.linalg.pinv(estimates[:, :, subband])
        precoders /= np.linalg.norm(precoders, axis=0)
        gains = abs(downlinks[:, :, subband] @ precoders) ** 2 * budget / users
        signal = np.diag(gains)
        total += np.log2(1 + signal / (1 + (gains - np.diag(signal)).sum(1))).sum()
    return total / subbands


def numpy_loop(downlinks, noisy_uplinks, system, count=32):
    """Each sample's estimate and metrics, and each drop's sum rate."""
    downlinks, uplinks = (x[:, 0].astype(complex) for x in (downlinks, noisy_uplinks))
    beams, delays = rotations(system), np.fft.fft(np.eye(system.subbands), norm="ortho")
    band_hz = 12 * system.subcarrier_spacing_hz * system.resource_blocks_per_subband
    noise_dbm = -174 + 10 * np.log10(band_hz * system.subbands) + system.noise_figure_db
    budget = 10 ** ((system.power_dbm - noise_dbm) / 10)
    names = ("estimate", "port_power", "sgcs", "normalized_gain", "nmse", "rate", "sum_rate")
    found = {name: [] for name in names}
    for downlink, uplink in zip(downlinks, uplinks, strict=True):
        estimate, share = one_user(downlink, uplink, beams, delays, count)
        inner, norms = (estimate.conj() * downlink).sum(0), np.linalg.norm(estimate, axis=0)
        gain, best = abs(inner / norms) ** 2, np.linalg.norm(downlink, axis=0) ** 2
        error = downlink - estimate * inner.sum() / np.sum(norms**2)
        found["estimate"].append(estimate)
        found["port_power"].append(share)
        found["sgcs"].append(np.mean(abs(inner) ** 2 / (norms**2 * best)))
        found["normalized_gain"].append(np.mean(gain / best))
        found["nmse"].append(np.sum(abs(error) ** 2) / best.sum())
        found["rate"].append(np.mean(np.log2(1 + budget * gain)))
    for start in range(0, len(downlinks) - system.users + 1, system.users):
        drop = slice(start, start + system.users)
        found["sum_rate"].append(
            sum_rate(downlinks[drop], np.array(found["estimate"][drop]), budget)
        )
    return {name: np.array(values) for name, values in found.items()}


def with_noise(uplinks, rng):
    noisy = []
    for uplink in uplinks:
        deviation = np.sqrt(np.mean(abs(uplink) ** 2) * 10 ** (-SNR_DB / 10) / 2)
        noisy.append(uplink + deviation * rng.normal(size=(*uplink.shape, 2)).view(complex)[..., 0])
    return np.array(noisy)


def compared(system, samples, looped):
    """Both sides add the uplink's noise. Ours is the path of `csilab-evaluate`."""
    pair = UrbanMacro(system).sample(samples)
    link = FeedbackLink(system, Strongest(system), Type2(system))
    downlinks, uplinks = (each[:looped].numpy() for each in pair)

    def peer():
        numpy_loop(downlinks, with_noise(uplinks, np.random.default_rng(0)), system)

    times = best_times(lambda: evaluate(link, pair), peer, repeats=10)
    fast, slow = samples / times[0], looped / times[1]
    return Row(
        f"Type II with all metrics, {system.antennas} antennas × {system.subbands} subbands, "
        f"{samples:,} samples",
        f"{fast:,.0f} samples/s",
        f"{slow:,.0f} samples/s, a per-sample NumPy loop",
        f"{fast / slow:.1f} ×",
    )


def measure():
    keep_freed_memory()
    return [
        compared(System(), 10_000, 500),
        compared(System(), 1_000, 500),
        compared(System(horizontal=2, vertical=2), 10_000, 500),
        compared(System(horizontal=16, subbands=52), 500, 25),
    ]


if __name__ == "__main__":
    show(measure())
