"""The standard codebooks: reports a second (search and precoder), and the SGCS at that speed.

`python benchmarks/standards.py FILE.npz` prints the rank-1 SGCS on that file's downlinks instead.
"""

import sys

import numpy as np
import torch
from common import Row, best_time, show

from csilab.channels.urban import UrbanMacro
from csilab.codebooks.nr.rel16 import Rel16
from csilab.codebooks.nr.rel17 import Rel17
from csilab.codebooks.nr.type1 import Type1
from csilab.phy.air import Air
from csilab.phy.linalg import power, subband_layers, unit_norm
from csilab.phy.ports import halves
from csilab.phy.records import Measurement, PortRequest
from csilab.phy.system import System
from csilab.selectors.classical import Paired

ONE, FOUR = System(), System(ue_antennas=4)
WIDE = System(subbands=26, resource_blocks_per_subband=2)


def plain(downlink):
    groups = halves(downlink.shape[2], downlink.device)
    return Measurement(downlink, groups.expand(len(downlink), -1))


def beamformed(system, pair):
    air = Air(system)
    batch = air.sound(pair)
    return air.measure(batch, Paired(system)(batch.uplink, PortRequest(32, True)).ports)


def sgcs(codebook, downlink):
    precoder = codebook.precoder(codebook.encode(plain(downlink))).permute(0, 3, 2, 1)
    layers = unit_norm(subband_layers(downlink, codebook.rank), 2)
    return codebook.rank * float(power((precoder * layers).sum(2)).mean())


def speed(codebook, measurement):
    seconds = best_time(lambda: codebook.precoder(codebook.encode(measurement)))
    return len(measurement.channel) / seconds


def measure():
    one, four, wide = (
        UrbanMacro(s).sample(n) for s, n in ((ONE, 4000), (FOUR, 1000), (WIDE, 1000))
    )
    rows = []
    for work, codebook, downlink in [
        ("Rel-16, combination 6", Rel16(ONE), one.downlink),
        ("Rel-16, combination 6, 50 samples", Rel16(ONE), one.downlink[:50]),
        ("Rel-16, combination 8", Rel16(ONE, param_combination=8), one.downlink),
        ("Rel-16, combination 6, 26 subbands", Rel16(WIDE), wide.downlink),
        ("Rel-16, combination 6, rank 4 of 4 UE antennas", Rel16(FOUR, rank=4), four.downlink),
        ("Type I, mode 1", Type1(ONE), one.downlink),
        ("Type I, mode 2, rank 2 of 4 UE antennas", Type1(FOUR, mode=2, rank=2), four.downlink),
    ]:
        rate = speed(codebook, plain(downlink))
        rows.append(Row(work, f"{rate:,.0f} reports/s, SGCS {sgcs(codebook, downlink):.3f}"))

    ports, ports_four = beamformed(ONE, one), beamformed(FOUR, four)
    for work, codebook, measurement in [
        ("Rel-17, combination 4", Rel17(ONE), ports),
        ("Rel-17, combination 6, eigenvector", Rel17(ONE, 32, 6, search="eigenvector"), ports),
        ("Rel-17, combination 4, rank 4 of 4 UE antennas", Rel17(FOUR, rank=4), ports_four),
    ]:
        rows.append(Row(work, f"{speed(codebook, measurement):,.0f} reports/s"))

    codebook = Rel16(ONE)
    report = codebook.encode(plain(one.downlink))
    seconds = best_time(lambda: codebook.unpack(codebook.pack(report)))
    rate = f"{len(report.bits) / seconds:,.0f} reports/s"
    return [*rows, Row("Rel-16, combination 6, to bits and back", rate)]


def on_file(path):
    downlink = torch.from_numpy(np.load(path)["downlink"])
    codebooks = {f"Type I, mode {mode}": Type1(ONE, mode=mode) for mode in (1, 2)}
    codebooks |= {f"Rel-16, combination {n}": Rel16(ONE, None, n) for n in range(1, 9)}
    codebooks |= {f"The same, {n}, plain": Rel16(ONE, None, n, search="plain") for n in range(1, 9)}
    return [
        Row(work, f"SGCS {sgcs(codebook, downlink):.4f} in {codebook.max_bits} bits")
        for work, codebook in codebooks.items()
    ]


if __name__ == "__main__":
    show(on_file(sys.argv[1]) if sys.argv[1:] else measure())
