"""Draws docs/figures/calibration*.png and prints the tables of docs/calibration.md."""

from pathlib import Path

import numpy as np
import torch
from channels import sionna_links, sionna_model
from matplotlib.figure import Figure
from scipy.stats import ks_2samp
from sionna.phy import config
from sionna.phy.channel import tr38901

from csilab.channels.antennas import base_station_aperture
from csilab.channels.clusters import Scattering
from csilab.channels.coefficients import per_ray
from csilab.channels.draws import Draws
from csilab.channels.profiles import draw_clusters
from csilab.channels.spreads import spreads
from csilab.channels.urban import UrbanMacro, UrbanMicro
from csilab.phy.linalg import mean_power, phasor, power
from csilab.phy.system import System

FIGURES = Path(__file__).resolve().parents[1] / "docs" / "figures"
SCENARIOS = {"UMa": (UrbanMacro, tr38901.UMa), "UMi": (UrbanMicro, tr38901.UMi)}
LABELS = {"gain": "Gain (dB)", "ds": "DS (ns)", "asd": "ASD (°)", "zsd": "ZSD (°)"}
LABELS |= {"asa": "ASA (°)", "zsa": "ZSA (°)"}
BATCH, SECTOR_BATCHES, SIONNA_BATCHES, NETWORK_BATCHES = 250, 80, 32, 16

# R1-165975 (§7.8.2, antenna configuration 1, 6 GHz): the mean of 19 companies' curves as ns-3
# tabulates it, at PERCENTILES, and then the lowest and highest of the companies' medians.
PERCENTILES = [5, 10, 25, 50, 75, 90, 95]
COMPANIES = {
    "UMa": {
        "gain": ([-147.1, -141.4, -130.7, -118.0, -106.0, -95.03, -88.75], -120.0, -116.6),
        "ds": ([48.52, 74.0, 130.1, 230.9, 406.5, 685.9, 956.3], 173.6, 312.0),
        "asd": ([6.385, 7.678, 11.61, 20.17, 35.45, 60.2, 77.46], 18.18, 23.57),
        "zsd": ([0.218, 0.339, 0.854, 1.929, 4.249, 8.755, 13.22], 1.504, 2.541),
        "asa": ([32.0, 38.09, 48.88, 62.84, 77.97, 89.52, 95.02], 56.94, 67.48),
        "zsa": ([6.365, 6.761, 8.516, 12.89, 21.57, 32.52, 38.37], 11.33, 14.61),
    },
    "UMi": {
        "gain": ([-132.3, -127.4, -117.9, -106.2, -93.63, -83.09, -77.44], -107.9, -104.1),
        "ds": ([27.71, 47.33, 101.1, 196.6, 351.1, 579.0, 787.6], 142.7, 263.5),
        "asd": ([5.947, 7.205, 11.13, 19.66, 34.99, 59.94, 77.7], 15.91, 25.4),
        "zsd": ([0.264, 0.327, 0.499, 0.875, 1.697, 3.252, 4.999], 0.719, 1.262),
        "asa": ([26.45, 33.97, 45.68, 60.31, 76.62, 88.64, 94.53], 53.01, 64.58),
        "zsa": ([5.596, 6.496, 7.666, 11.07, 19.75, 31.53, 38.54], 9.44, 12.74),
    },
}


def batches(count, seed):
    for batch in range(count):
        yield Draws([np.random.default_rng([seed, batch])], BATCH, torch.device("cpu"))


def joined(parts):
    values = {name: np.concatenate([np.ravel(part[name]) for part in parts]) for name in LABELS}
    return values | {"ds": values["ds"] * 1e9}


def our_sector(simulator):
    parts = []
    for draws in batches(SECTOR_BATCHES, 0):
        gain = 10 * mean_power(simulator.pairs(draws).downlink).log10()
        parts.append(spreads(Scattering(simulator.drop(draws).clusters, draws)) | {"gain": gain})
    return joined(parts)


def sionna_sector(simulator, model_type):
    """Our drop gives the positions, and Sionna draws all the rest."""
    system, parts = simulator.system, []
    model = sionna_model(model_type, system)
    config.seed = 0

    def rows(values):
        return torch.tensor(values, dtype=torch.float32).expand(BATCH, 3)[:, None].clone()

    for draws in batches(SIONNA_BATCHES, 1):
        layout = simulator.layout(draws)
        ground = layout.distance_m * np.exp(1j * layout.azimuth)
        model.reset_topology()
        model.set_topology(
            ut_loc=rows(np.stack([ground.real, ground.imag, layout.height_m], 1)),
            bs_loc=rows([0, 0, simulator.scenario.height_m]),
            ut_orientations=rows(np.pi * (draws.uniform(3) - 0.5)),
            bs_orientations=rows([0, np.radians(system.tilt_deg), 0]),
            ut_velocities=rows([0, 0, 0]),
            in_state=torch.tensor(layout.indoor)[:, None],
        )
        lsp = model.sample_lsp()
        state = model._ray_sampler(lsp), lsp, model._scenario
        part = {k: v.rad2deg() for k, v in tr38901.angular_spreads_from_rays(*state).items()}
        part["ds"] = tr38901.delay_spread_from_rays(*state)
        parts.append(part | {"gain": 10 * mean_power(sionna_links(model, system, BATCH)).log10()})
    return joined(parts)


def port_power(system, scattering, draws, bearing):
    """The mean power at two crossed UE antennas from one port, summed over the rays.

    The port is the 4 × 4 elements of one polarization, steered 12° down.
    """
    rays = scattering.rays
    field, across, up = base_station_aperture(system, *rays.angles[:2], bearing)
    steps = torch.pi * torch.arange(4.0)[:, None]
    array = power(phasor(steps * across).sum(0) * phasor(steps * (up + np.sin(np.pi / 15))).sum(0))
    transfer = scattering.transfer(scattering.draw_phases(draws), torch.zeros(BATCH))
    heard = (transfer * field[0]).sum(2).square().sum((0, 1)) / 2 * array / 16
    link = per_ray(rays.slot // rays.delay_s.shape[1], rays.runs)
    return torch.zeros(BATCH).index_add_(0, link, heard).numpy()


def our_network(kind):
    """The serving link among 19 sites. Users of the middle cell see what wrap-around gives."""
    system = System(downlink_hz=6e9, tilt_deg=0.0)
    simulator, parts = kind(system, penetration="mixed"), []
    ring = np.exp(1j * np.pi / 3 * np.arange(6))
    sites = simulator.site_distance_m * np.r_[0, 1j * ring, 2j * ring, np.sqrt(3) * ring]
    for draws in batches(NETWORK_BATCHES, 2):
        home = simulator.layout(draws)
        wall_db, candidates = simulator.penetration_db(home, system.downlink_hz, draws), []
        for site in sites:
            ground = home.distance_m * np.exp(1j * home.azimuth) - site
            layout = home._replace(distance_m=np.abs(ground), azimuth=np.angle(ground))
            links = simulator.links(layout, draws)
            scattering = Scattering(draw_clusters(simulator.scenario, links, draws)[0], draws)
            sectors = [port_power(system, scattering, draws, k * 2 * np.pi / 3) for k in range(3)]
            gain = simulator.outdoor_gain_db(links, system.downlink_hz, draws) - wall_db
            candidates.append(
                spreads(scattering) | {"gain": gain + 10 * np.log10(np.max(sectors, 0))}
            )
        every = {name: np.stack([site[name] for site in candidates]) for name in LABELS}
        serving = every["gain"].argmax(0)
        parts.append({name: values[serving, np.arange(BATCH)] for name, values in every.items()})
    return joined(parts)


def draw(file, title, ours, peer_name, peer):
    """`peer` gives (values, percentiles) for each scenario and measure."""
    figure = Figure(figsize=(13, 5), layout="constrained")
    figure.suptitle(title)
    levels = np.linspace(0.5, 99.5, 199)
    for row, scenario in zip(figure.subplots(2, len(LABELS), sharey=True), ours, strict=True):
        for axes, (name, label) in zip(row, LABELS.items(), strict=True):
            axes.plot(np.percentile(ours[scenario][name], levels), levels, label="csilab")
            axes.plot(*peer(scenario, name), "o", markersize=4, label=peer_name)
            axes.set(xlabel=label, xscale="linear" if name in ("gain", "asa", "zsa") else "log")
            axes.grid(alpha=0.3)
        row[0].set(ylabel=f"{scenario}: percent of users below", ylim=(0, 100))
    figure.axes[0].legend(loc="lower right")
    FIGURES.mkdir(parents=True, exist_ok=True)
    figure.savefig(FIGURES / file, dpi=100)


def line(*cells):
    print("| " + " | ".join(cells) + " |")


def listed(values):
    return ", ".join(f"{value:.{2 if abs(value) < 10 else 1}f}" for value in values)


def main():
    ours = {name: our_sector(kind(System())) for name, (kind, _) in SCENARIOS.items()}
    sionna = {name: sionna_sector(kind(System()), peer) for name, (kind, peer) in SCENARIOS.items()}
    levels = np.arange(2.5, 100, 5)
    title = "One sector at 3.5 GHz"
    draw(
        "calibration_sionna.png",
        title,
        ours,
        "Sionna",
        lambda s, n: (np.percentile(sionna[s][n], levels), levels),
    )
    line("Measure", "csilab", "Sionna", "KS distance")
    line(*["---"] * 4)
    for scenario in SCENARIOS:
        for name, label in LABELS.items():
            both = ours[scenario][name], sionna[scenario][name]
            cells = [listed(np.percentile(values, [10, 50, 90])) for values in both]
            line(f"{scenario} {label}", *cells, f"{ks_2samp(*both).statistic:.3f}")

    ours = {name: our_network(kind) for name, (kind, _) in SCENARIOS.items()}
    title = "The serving link among 19 sites at 6 GHz"
    draw(
        "calibration_3gpp.png", title, ours, "3GPP", lambda s, n: (COMPANIES[s][n][0], PERCENTILES)
    )
    print()
    line("Measure", "csilab", "3GPP", "Companies' medians")
    line(*["---"] * 4)
    for scenario in SCENARIOS:
        for name, label in LABELS.items():
            mean, low, high = COMPANIES[scenario][name]
            cells = listed(np.percentile(ours[scenario][name], [10, 50, 90])), listed(mean[1::2])
            line(f"{scenario} {label}", *cells, f"{listed([low])} to {listed([high])}")


if __name__ == "__main__":
    main()
