"""The urban drop, and UMa against channels from an independent simulator."""

import numpy as np
import pytest
import torch

from csilab.channels.draws import Draws
from csilab.channels.urban import UrbanMacro, UrbanMicro
from csilab.phy.linalg import mean_power, power, unit_power
from csilab.phy.system import System


def draws(count):
    return Draws([np.random.default_rng(0)], count, torch.device("cpu"))


@pytest.mark.parametrize(
    ("kind", "given", "site_m", "nearest_m"),
    [(UrbanMacro, None, 500, 35), (UrbanMicro, None, 200, 10), (UrbanMacro, 80.0, 80, 35)],
)
def test_users_are_uniform_over_the_sector(kind, given, site_m, nearest_m):
    layout = kind(System(site_distance_m=given)).layout(draws(200_000))
    ours = layout.distance_m * np.exp(1j * layout.azimuth)
    sides = site_m / np.sqrt(3) * np.exp(1j * np.radians([-60, 60]))
    rhombus = np.random.default_rng(1).random((600_000, 2)) @ sides
    theirs = rhombus[abs(rhombus) >= nearest_m]
    levels = np.linspace(0.01, 0.99, 25)
    for view in (np.abs, np.angle, np.real, np.imag):
        below = view(ours)[:, None] < np.quantile(view(theirs), levels)
        assert np.abs(below.mean(0) - levels).max() < 0.005
    assert layout.distance_m.min() >= nearest_m


def test_indoor_users_stand_on_floors():
    layout = UrbanMacro(System()).layout(draws(100_000))
    assert layout.indoor.mean() == pytest.approx(0.8, abs=0.005)
    assert (layout.height_m[~layout.indoor] == 1.5).all()
    heights, counts = np.unique(layout.height_m[layout.indoor], return_counts=True)
    assert heights.tolist() == [1.5 + 3 * floor for floor in range(8)]
    expected = [sum(1 / n for n in range(4, 9) if n > floor) / 5 for floor in range(8)]
    assert counts / counts.sum() == pytest.approx(expected, abs=0.005)


def test_each_link_has_the_path_loss_of_its_own_carrier():
    downlink_db, uplink_db = UrbanMacro(System(uplink_hz=1.75e9)).drop(draws(256)).gain_db
    assert np.median(uplink_db - downlink_db) == pytest.approx(20 * np.log10(2))


def statistics(downlink, uplink):
    h = unit_power(downlink).view(-1, 2, 4, 4, 8)
    result = {"power": np.percentile(10 * mean_power(downlink).log10(), [10, 50, 90])}
    for name, axis in (("horizontal", 2), ("vertical", 3), ("subbands", 4)):
        along = h.movedim(axis, 0)
        result[name] = (along[1:] * along[:-1].conj()).mean().item()
    result["polarizations"] = (h[:, 0] * h[:, 1].conj()).flatten(1).mean(1).abs().mean().item()

    def ports(channel):
        """`[sample, rotation, port]`."""
        grid = unit_power(channel[:2000]).view(-1, 2, 4, 4, 8)
        spectrum = power(torch.fft.fftn(grid, (16, 16, 8), (2, 3, 4))).view(-1, 2, 4, 4, 4, 4, 8)
        return spectrum.permute(0, 3, 5, 1, 2, 4, 6).reshape(-1, 16, 256) / (256 * 128)

    true, sample = ports(downlink), torch.arange(2000)
    for name, seen in (("downlink ports", true), ("uplink ports", ports(uplink))):
        best = seen.topk(32)
        turn = best.values.sum(-1).argmax(1)
        result[name] = true[sample, turn].gather(1, best.indices[sample, turn]).sum(1).mean().item()
    return result


@pytest.mark.reference
def test_it_has_the_statistics_of_the_reference_channels(shared):
    tolerances = {"power": 2, "horizontal": 0.06, "vertical": 0.03, "subbands": 0.04}
    tolerances |= {"polarizations": 0.04, "downlink ports": 0.01, "uplink ports": 0.015}
    with np.load(shared / "reference" / "uma_pairs.npz") as file:
        theirs = statistics(torch.tensor(file["downlink"]), torch.tensor(file["uplink"]))
    ours = statistics(*UrbanMacro(System()).sample(20_000))
    for name, tolerance in tolerances.items():
        assert ours[name] == pytest.approx(theirs[name], abs=tolerance), name
