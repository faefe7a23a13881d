"""UMa pairs beside Sionna's links, on the CPU and on a GPU if there is one."""

import math

import torch
from common import Row, best_time, peak_memory_gb, show
from sionna.phy import config
from sionna.phy.channel import cir_to_ofdm_channel, gen_single_sector_topology
from sionna.phy.channel.tr38901 import PanelArray, UMa

from csilab.channels.urban import UrbanMacro
from csilab.cli import keep_freed_memory
from csilab.phy.system import System

PAIRS = {"cpu": 10_240, "cuda": 102_400}
SIONNA_BATCHES = {"cpu": (16, 32, 64, 128, 256, 512), "cuda": (1024, 4096, 16_384)}
IN_MEMORY = """
from csilab.channels.urban import UrbanMacro
from csilab.phy.system import System
UrbanMacro(System()).sample(102_400)
"""


def sionna_model(model_type, system, device="cpu"):
    """Sionna's UMa or UMi with the arrays of `system`, for one UE antenna."""
    config.device = device
    carrier_hz = system.downlink_hz
    array = PanelArray(system.vertical, system.horizontal, "dual", "cross", "38.901", carrier_hz)
    ue = PanelArray(1, 1, "single", "V", "omni", carrier_hz)
    return model_type(carrier_hz, "low", ue, array, "downlink", spec_version="16.1")


def sionna_links(model, system, batch):
    """Downlinks on the subbands, in the topology that the model has."""
    gains, delays = model(1, 1.0)
    channels = cir_to_ofdm_channel(system.subband_offsets_hz().to(gains.device), gains, delays)
    return channels.reshape(batch, *system.sample_shape)


def sionna_rate(system, batch, device):
    """Links a second, each of a new user, as ours are."""
    model = sionna_model(UMa, system, device)

    def run():
        model.set_topology(*gen_single_sector_topology(batch, 1, "uma"))
        sionna_links(model, system, batch)

    with torch.no_grad():
        return batch / best_time(run)


def pair_rate(system, count, device):
    simulator = UrbanMacro(system)

    def run():
        for _ in simulator.generate(count, device=device, side_by_side=True):
            pass

    return count / best_time(run)


def measure() -> list[Row]:
    keep_freed_memory()
    rows, system = [], System()
    for device in ["cpu", *["cuda:0"] * torch.cuda.is_available()]:
        kind = torch.device(device).type
        name = "GPU" if kind == "cuda" else "CPU"
        links = 2 * pair_rate(system, PAIRS[kind], device)
        peer, batch = max((sionna_rate(system, n, device), n) for n in SIONNA_BATCHES[kind])
        beside = f"Sionna at a batch of {batch:,}: {peer:,.0f} links/s"
        ours = f"{links:,.0f} links/s"
        rows.append(Row(f"UMa pairs, {name}", ours, beside, f"{math.floor(links / peer)} ×"))
    rows.append(Row("102,400 UMa pairs held in memory", f"{peak_memory_gb(IN_MEMORY):.2f} GB peak"))
    return rows


if __name__ == "__main__":
    show(measure())
