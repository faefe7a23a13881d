"""The quality tables and the drift figure of docs/clustering.md. Takes a few minutes.

python benchmarks/clustering_study.py [rays] [files] [drift] [ports]
"""

import math
import sys
from pathlib import Path

import numpy as np
import torch
from common import show
from matplotlib.figure import Figure

from csilab.channels.base import Split
from csilab.channels.deepmimo import DeepMimo
from csilab.channels.files.source import ChannelFile
from csilab.channels.rays import RayModel
from csilab.channels.urban import UrbanMacro
from csilab.codebooks.beams.dft import Dft
from csilab.codebooks.beams.grassmannian import Grassmannian
from csilab.codebooks.beams.learned import KMeansBeams
from csilab.codebooks.beams.product import ProductQuantizer
from csilab.codebooks.beams.rvq import Rvq
from csilab.codebooks.type2 import Type2
from csilab.metrics.accuracy import normalized_gain, sgcs
from csilab.metrics.rates import single_user_rate
from csilab.phy.linalg import subband_layers, unit_power
from csilab.phy.records import Measurement, PortRequest, Uplink
from csilab.phy.system import System
from csilab.selectors.classical import Strongest

ROOT = Path(__file__).resolve().parents[1]
FILES = ROOT.parent / "shared" / "files"
SPLITS = 10
PARTS = Split.TRAIN, Split.VALIDATION, Split.TEST
VARIANTS = [(d, c) for d in ("euclidean", "chordal") for c in ("centroid", "steering")]


def linear(horizontal=32, polarizations=1, subbands=1, ue_antennas=1):
    return System(horizontal, 1, polarizations, subbands, ue_antennas, users=1)


def print_table(header, rows):
    show([[f"{x:.3f}" if isinstance(x, float) else str(x) for x in row] for row in rows], header)
    print(flush=True)


def fit(codebook, train, validation):
    codebook.fit([Measurement(train, None)], [Measurement(validation, None)])
    return codebook


def estimate(codebook, channel, groups=None):
    return codebook.decode(codebook.encode(Measurement(channel, groups)), groups).coefficients


def gain(codebook, channel):
    channel = unit_power(channel)
    scores = normalized_gain(channel, subband_layers(channel, 1), estimate(codebook, channel))
    return scores.mean().item()


def draw(model, seed=0, sizes=(20_000, 2560, 20_000)):
    return [
        model.sample(size, seed, part).downlink for size, part in zip(sizes, PARTS, strict=True)
    ]


def rays():
    system, rows = linear(), []
    for bits in 4, 6:
        for spread, start_rad in (30, 1), (60, 1), (180, 1), (180, 0):
            train, validation, test = draw(RayModel(system, spread, start_rad))
            fixed = [kind(system, bits=bits) for kind in (Rvq, Grassmannian, Dft)]
            fixed.append(Dft(system, bits=bits, grid="angle"))
            learned = [
                fit(KMeansBeams(system, None, bits, *variant), train, validation)
                for variant in [*VARIANTS, ("auto", "auto")]
            ]
            gains = [gain(each, test) for each in fixed + learned]
            rows.append([bits, f"{spread}°", start_rad, *gains])
    names = [f"{distance}, {codeword}" for distance, codeword in VARIANTS]
    print_table(
        ["Bits", "Spread", "φ0", "rvq", "grassmannian", "dft", "dft, angle", *names, "default"],
        rows,
    )


def real_sources():
    """Each source's name, the source, and the cap on its training part."""
    berlin = ChannelFile(linear(), FILES / "BERLIN_UMA_LOS.mat", "H", axes=["antenna", "sample"])
    yield "Berlin", berlin, None
    yield "Berlin, 2 for each beam", berlin, 2
    axes = ["sample", "antenna", "subband"]
    yield "W1", ChannelFile(linear(4, 2, 13), FILES / "W1.mat", "W", axes=axes), None
    path, axes = FILES / "H_16x64_MIMO_CDL_A_ULA_test.mat", ["ue_antenna", "antenna", "sample"]
    yield "CDL-A", ChannelFile(linear(64, ue_antennas=16), path, "hest", axes=axes), None
    traced = DeepMimo(linear(), FILES / "deepmimo")
    yield "DeepMIMO", traced, None
    yield "DeepMIMO, 20 for each beam", traced, 20


def files():
    rows = []
    for name, source, per_beam in real_sources():
        system, columns = source.system, []
        parts = [[source.part(part, seed) for part in PARTS] for seed in range(SPLITS)]
        splits = [[part.read(np.arange(len(part))).downlink for part in split] for split in parts]
        for bits in range(2, 11):
            if 2**bits * (per_beam or 1) > min(len(s[0]) for s in splits) * system.subbands:
                columns.append([""] * 3)
                continue
            gains = []
            for train, validation, test in splits:
                if per_beam:
                    train = train[: per_beam * 2**bits]
                    validation = validation[: max(len(train) // 8, 1)]
                plain = KMeansBeams(system, None, bits, "chordal", "centroid")
                learned = [
                    fit(each, train, validation) for each in (plain, KMeansBeams(system, bits=bits))
                ]
                gains.append([gain(each, test) for each in (Dft(system, bits=bits), *learned)])
            columns.append(np.mean(gains, 0).tolist())
        for place, method in enumerate(["dft", "plain chordal", "default"]):
            rows.append(["" if place else name, method, *(column[place] for column in columns)])
    print_table(["Channels", "Codebook", *(f"{bits} bits" for bits in range(2, 11))], rows)


def drift(bits=4, periods=16, update_every=4, degrees_per_period=5.0, snr_db=10.0):
    system = linear()
    frozen, updated = KMeansBeams(system, bits=bits), KMeansBeams(system, bits=bits)
    codebooks = {"updated": updated, "never updated": frozen, "dft": Dft(system, bits=bits)}
    rates = {name: [] for name in codebooks}
    for period in range(periods + 1):
        model = RayModel(system, 30, 1 + math.radians(degrees_per_period * period))
        train, validation, test = draw(model, period, (4000, 500, 10_000))
        if period % update_every == 0:
            fit(updated, train, validation)
        if period == 0:
            frozen.load_state_dict(updated.state_dict())
        test, snr = unit_power(test), torch.full((len(test),), 10 ** (snr_db / 10))
        for name, codebook in codebooks.items():
            rates[name].append(single_user_rate(test, estimate(codebook, test), snr).mean().item())

    angles = [degrees_per_period * period for period in range(periods + 1)]
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, values in rates.items():
        axes.plot(angles, values, marker=".", label=name)
    for angle in angles[::update_every]:
        axes.axvline(angle, color="0.85", zorder=0)
    axes.set_xlabel("Drift of the site's angles (°); a grey line marks each fit")
    axes.set_ylabel(f"Rate at {snr_db:g} dB (bit/s/Hz)")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(ROOT / "docs" / "figures" / "clustering_drift.png", dpi=110)
    shown = [0, update_every - 1, update_every, periods - 1, periods]
    rows = [[name, *(f"{values[i]:.2f}" for i in shown)] for name, values in rates.items()]
    print_table(["Drift", *(f"{angles[i]:g}°" for i in shown)], rows)


def ports(snr_db=5.0):
    system, rows = System(), []
    pairs = UrbanMacro(system).sample(12_000)
    noise = torch.full((12_000,), 10 ** (-snr_db / 10))
    heard = unit_power(pairs.uplink) + noise[0].sqrt() * torch.randn_like(pairs.uplink)
    for count in 8, 16, 32:
        measured = []
        for chunk in torch.arange(12_000).split(2000):
            selection = Strongest(system)(Uplink(heard[chunk], noise[chunk]), PortRequest(count))
            groups = selection.ports.groups.expand(len(chunk), -1)
            measured.append(Measurement(selection.ports.measure(pairs.downlink[chunk]), groups))
        *train, test = measured
        quantizer = ProductQuantizer(count)
        quantizer.fit(train, [])
        row = [count]
        for codebook in Type2(system, count), quantizer:
            kept = sgcs(test.channel.sum(-1, keepdim=True), estimate(codebook, *test)).mean().item()
            row += [codebook.max_bits, f"{10 * math.log10(1 - kept):.1f} dB"]
        rows.append(row)
    print_table(["Ports", "type2 bits", "type2 error", "kmeans bits", "kmeans error"], rows)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (rays, files, drift, ports)}
    if unknown := set(sys.argv[1:]) - set(studies):
        sys.exit(f"{', '.join(unknown)}: the studies are {', '.join(studies)}")
    for name in sys.argv[1:] or studies:
        torch.manual_seed(0)
        studies[name]()
