import math

import numpy as np
import pytest
import scipy.stats
import torch
from torch.testing import assert_close

from csilab.metrics.accuracy import nmse, normalized_gain, sgcs
from csilab.metrics.rates import single_user_rate, user_rates
from csilab.metrics.scoring import Scorer, interval, paired_ratio, summarize
from csilab.phy.air import Air, Conditions, Snr
from csilab.phy.linalg import power, subband_layers, unit_norm
from csilab.phy.ports import Antennas
from csilab.phy.precoding import zero_forcing
from csilab.phy.records import Pair
from csilab.phy.system import System

PORTS = Antennas(32, torch.device("cpu"))


def channels(*rows):
    return torch.tensor(rows, dtype=torch.complex64)[:, None, :, None]


def test_sgcs_and_nmse_of_a_known_angle():
    truth, estimate = channels([1, 0]), (2 - 5j) * channels([math.cos(0.4), 1j * math.sin(0.4)])
    assert float(sgcs(truth, estimate)) == pytest.approx(math.cos(0.4) ** 2)
    assert float(nmse(truth, estimate)) == pytest.approx(math.sin(0.4) ** 2)
    assert (float(sgcs(truth, 0 * truth)), float(nmse(truth, 0 * truth))) == (0, 1)


def test_only_nmse_sees_the_phase_between_subbands():
    truth = channels([1, 1j]).repeat(1, 1, 1, 2)
    estimate = truth * torch.tensor([1, 1j])
    assert float(sgcs(truth, estimate)) == pytest.approx(1)
    assert float(nmse(truth, estimate)) == pytest.approx(0.5)


def test_the_gain_and_rate_of_eigen_beams(gaussian):
    downlink, snr = gaussian(6, 4, 8, 3), torch.full((6,), 10.0)
    values = torch.linalg.svdvals(downlink.movedim(-1, 1)).square()
    layers = subband_layers(downlink, 4)
    second = normalized_gain(downlink, layers[:, :1], layers[:, 1:2])
    assert_close(second, (values[..., 1] / values[..., 0]).mean(1))
    for rank in (1, 2, 3, 4):
        expected = torch.log2(1 + 10 / rank * values[..., :rank]).sum(-1).mean(1)
        assert_close(single_user_rate(downlink, layers[:, :rank], snr), expected)


def together(users):
    return torch.arange(users)[None]


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("error", [0, 0.3])
def test_the_sum_rate_serves_every_layer(gaussian, rank, error):
    """Beside a loop that decodes each user's layers one by one, with MMSE and cancellation."""
    layers = subband_layers(gaussian(5, 4, 16, 2), rank)
    estimate, snr = layers + error * gaussian(*layers.shape), 10 ** torch.arange(5.0)
    drop, expected = [3, 0, 4], np.zeros(3)
    for subband in range(2):
        beams = np.linalg.pinv(estimate[drop, ..., subband].flatten(0, 1).numpy().astype(complex))
        beams /= np.linalg.norm(beams, axis=0)
        for place, user in enumerate(drop):
            heard = (
                layers[user, ..., subband].numpy() @ beams * (float(snr[user]) / (3 * rank)) ** 0.5
            )
            for stream in range(place * rank, (place + 1) * rank):
                own = heard[:, stream].copy()
                heard[:, stream] = 0
                sinr = own.conj() @ np.linalg.solve(np.eye(rank) + heard @ heard.conj().T, own)
                expected[place] += np.log2(1 + sinr.real) / 2
    found = user_rates(layers, estimate, snr, torch.tensor([drop]))
    np.testing.assert_allclose(found[0], expected, rtol=1e-4)


def test_more_layers_than_antennas_have_no_sum_rate(gaussian):
    system = System(horizontal=2, vertical=2, ue_antennas=2)
    scorer = Scorer(Air(system, Snr(downlink_db=0)).sound(Pair(gaussian(5, 2, 8, 8))), 2)
    assert "sum_rate" in scorer.of_estimate(scorer.layers[:, :1], PORTS)
    assert scorer.of_estimate(scorer.layers, PORTS).keys() & {"rate", "sum_rate"} == {"rate"}


@pytest.mark.parametrize("snr", [10.0, 1e9])
def test_zero_forcing_on_perfect_csi(gaussian, snr):
    downlink = gaussian(4, 1, 8, 1)
    rows = downlink[:, 0, :, 0].to(torch.complex128)
    expected = torch.log2(1 + snr / 4 / torch.linalg.inv(rows @ rows.mH).diagonal().real)
    found = user_rates(
        downlink, downlink * gaussian(4, 1, 1, 1), torch.full((4,), snr), together(4)
    )
    assert_close(found[0], expected.float(), rtol=1e-4, atol=0)


def test_regularized_zero_forcing(gaussian):
    rows = unit_norm(gaussian(4, 8).to(torch.complex128), -1)
    expected = rows.mH @ torch.linalg.inv(rows @ rows.mH + 0.1 * torch.eye(4))
    assert_close(zero_forcing(rows * gaussian(4, 1).abs(), 0.1), unit_norm(expected, 0))
    assert_close(zero_forcing(rows, 1e9), rows.mH)


@pytest.mark.parametrize("factor", [1, 0.3 - 0.7j])
def test_users_with_the_same_estimate_share_a_beam(gaussian, factor):
    estimates = gaussian(4, 8)
    estimates[1] = factor * estimates[0]
    expected = unit_norm(torch.linalg.pinv(unit_norm(estimates, -1), rtol=1e-5), 0)
    assert_close(zero_forcing(estimates).to(expected.dtype), expected, atol=2e-3, rtol=0)
    downlink = estimates[:, None, :, None]
    rates = user_rates(downlink, downlink, torch.full((4,), 1e4), together(4))[0]
    # Each of the two hears the other as loudly as itself.
    assert rates[:2].tolist() == pytest.approx([1, 1], abs=0.01)
    assert (rates[2:] > 10).all()


@pytest.mark.parametrize(("users", "antennas"), [(5, 32), (8, 4), (32, 32)])
@pytest.mark.parametrize("distance", [1, 1e-2, 1e-4, 3e-5, 1e-5, 1e-6, 0])
@pytest.mark.parametrize("alpha", [0, 1e-7])
def test_zero_forcing_agrees_with_an_svd_as_two_users_merge(
    gaussian, users, antennas, distance, alpha
):
    estimates, channels = gaussian(50, users, antennas), gaussian(50, 3, antennas).cdouble()
    estimates[:, 1] = (0.3 - 0.7j) * estimates[:, 0] + distance * estimates[:, 1]
    left, values, right = torch.linalg.svd(unit_norm(estimates.cdouble(), -1), full_matrices=False)
    inverted = values / (values**2 + alpha) if alpha else values**3 / (values**2 + 1e-9) ** 2
    expected = unit_norm(right.mH @ (inverted[..., None] * left.mH), -2)
    assert_close(zero_forcing(estimates, alpha), expected, atol=1e-3, rtol=0)
    assert_close(zero_forcing(estimates, alpha, channels), channels @ expected, atol=3e-3, rtol=0)


def test_a_user_with_no_estimate_gets_no_rate(gaussian):
    downlink = gaussian(3, 1, 8, 2)
    rates = user_rates(
        downlink, downlink * torch.arange(3).view(3, 1, 1, 1), torch.ones(3), together(3)
    )
    assert rates[0, 0] == 0 and (rates[0, 1:] > 0).all()


def test_the_conditions_reach_the_rates(gaussian):
    system, downlink = System(), gaussian(12, 1, 32, 8)
    estimate = downlink + gaussian(12, 1, 32, 8)
    drops = torch.tensor([[0, 11, 2, 7, 4], [9, 1, 3, 5, 10]])
    plain, net, regularized = (
        Scorer(
            Air(system, Snr(downlink_db=0), each).sound(Pair(downlink), drops=drops)
        ).of_estimate(estimate, PORTS)
        for each in (None, Conditions(pilot_overhead=True), Conditions(regularization=0.5))
    )
    assert plain["sum_rate"].shape == (2,)
    for name in ("rate", "sum_rate"):
        assert_close(net[name], plain[name] * (1 - 32 / 840))
    downlink = downlink / power(downlink).mean((1, 2, 3), keepdim=True).sqrt()
    assert_close(
        regularized["sum_rate"], user_rates(downlink, estimate, torch.ones(12), drops, 0.5).sum(1)
    )


def test_nmse_is_averaged_before_it_goes_into_decibels():
    summary = summarize({"nmse": np.array([0.19, 0.01], np.float32)})
    assert summary["nmse_db"] == pytest.approx(-10)
    assert summary["sum_rate"] is summary["sum_rate_ci95"] is None


def test_the_interval_is_students():
    values = np.random.default_rng(0).normal(size=7)
    low, high = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    assert interval(values) == pytest.approx((high - low) / 2)
    assert interval(values[:1]) is None


def test_the_paired_interval_covers_the_ratio_95_times_in_100():
    rng = np.random.default_rng(0)
    baselines = rng.gamma(9, size=(1000, 200))
    found = [paired_ratio(1.2 * each + rng.normal(size=200), each) for each in baselines]
    assert 0.93 < np.mean([abs(ratio - 1.2) < half for ratio, half in found]) < 0.97
