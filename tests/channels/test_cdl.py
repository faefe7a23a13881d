"""Delay scaling and angle translation of the clustered delay lines."""

import numpy as np
import pytest
import torch

from csilab.channels.cdl import ClusteredDelayLine
from csilab.channels.clusters import Scattering
from csilab.channels.draws import Draws
from csilab.channels.spreads import spreads
from csilab.channels.tables import read_table
from csilab.phy.system import System


def draws(count):
    return Draws([np.random.default_rng(0)], count, torch.device("cpu"))


@pytest.mark.parametrize("model", "ABCDE")
def test_rays_have_unit_power_and_the_wanted_delay_spread(model):
    clusters = ClusteredDelayLine(System(), model, delay_spread_s=3e-7).drop(draws(8)).clusters
    scattering = Scattering(clusters, draws(8))
    assert scattering.co.square().sum() == pytest.approx(8, rel=1e-5)
    assert spreads(scattering)["ds"].numpy() == pytest.approx(3e-7, rel=0.01)


def test_each_user_moves_the_whole_table_by_its_own_angles():
    clusters = ClusteredDelayLine(System(), "C").drop(draws(2000)).clusters
    table = np.array(read_table("cdl")["C"]["clusters"])[:, 2:].T
    shift = clusters.angles.rad2deg().numpy() - table[:, None]
    assert np.ptp(shift, axis=2).max() < 1e-9
    limits = np.array([60, 10, 180, 10])
    assert shift.max((1, 2)) == pytest.approx(limits, rel=0.01)
    assert shift.std((1, 2)) == pytest.approx(limits / np.sqrt(3), rel=0.05)
