import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from csilab.channels.base import Split
from csilab.channels.urban import UrbanMacro
from csilab.codebooks.nr.rel17 import Rel17
from csilab.codebooks.type2 import Type2
from csilab.errors import InputError
from csilab.kernels.factorization import leading
from csilab.link import FeedbackLink
from csilab.metrics.accuracy import nmse, sgcs
from csilab.phy.air import Air, Snr
from csilab.phy.dft import DftBasis
from csilab.phy.linalg import phasor, power
from csilab.phy.records import Feedback, PortRequest
from csilab.phy.system import System
from csilab.reconstructors.base import Evidence
from csilab.reconstructors.lmmse import Lmmse
from csilab.selectors.covariance.closed_form import PeriodogramCovariance
from csilab.selectors.covariance.designer import PortDesigner
from csilab.selectors.covariance.dft_ports import dft_ports
from csilab.selectors.covariance.eigen_ports import eigen_ports
from csilab.selectors.covariance.frame import RealFrame, lag_features
from csilab.selectors.covariance.learned import LearnedCovariance
from csilab.selectors.covariance.likelihood import gaussian_loss, solve
from csilab.selectors.covariance.loading import spreading, water_filling
from csilab.selectors.covariance.model import Covariance, stokes
from csilab.selectors.covariance.selector import CovarianceSelector, TrainedCovarianceSelector
from csilab.training.muon import Muon, orthogonalized

SMALL = System(horizontal=3, vertical=2, subbands=5, users=2)
PAPER = System()
FLOOR = 1e-3


def periodogram(**design):
    return CovarianceSelector(PeriodogramCovariance(PAPER), PortDesigner(PAPER, **design))


def paths(system, count=4):
    """A covariance of a few paths, and the same matrix built densely from steering vectors."""
    generator = torch.Generator().manual_seed(1)
    sizes = (system.horizontal, system.vertical, system.subbands)
    frequencies, center = torch.rand(3, count, generator=generator), torch.tensor([[0.13, -0.31]])
    weights = 0.5 ** torch.arange(count)
    relative = frequencies - torch.cat([center[0], torch.zeros(1)])[:, None]
    across, up, delay = (lag_features(f[None], n) for f, n in zip(relative, sizes, strict=True))
    lags = (across[:, :, None] * up[:, None]).flatten(1, 2) @ (delay * weights).mT
    frame = RealFrame(system)
    covariance = Covariance(
        frame, frame.matrix(lags, FLOOR), center, torch.tensor([[0.2, 0.4, -0.3]])
    )
    steering = phasor(
        2 * math.pi * torch.cartesian_prod(*map(torch.arange, sizes)).float() @ frequencies
    )
    within = (steering * weights) @ steering.mH + FLOOR * torch.eye(frame.size)
    return covariance, torch.kron(torch.tensor([[1.2, 0.4 + 0.3j], [0.4 - 0.3j, 0.8]]), within)


def port_matrix(ports, system):
    """B, from what the ports measure of each unit channel."""
    size = system.antennas * system.subbands
    units = torch.eye(size, dtype=torch.complex64).view(1, size, system.antennas, -1)
    return ports.measure(units).sum(-1)[0].conj()


def test_the_real_frame_holds_the_covariance_of_steering_vectors(gaussian):
    covariance, dense = paths(SMALL)
    channel = gaussian(1, 3, SMALL.antennas, SMALL.subbands)
    assert_close(
        covariance.apply(channel).flatten(2), channel.flatten(2) @ dense.T, atol=1e-3, rtol=0
    )


def test_a_bump_has_the_moments_of_a_laplacian():
    torch.manual_seed(0)
    draws = torch.distributions.Laplace(0.2, 0.05 / math.sqrt(2)).sample((1, 200_000))
    expected = lag_features(draws, 4).mean(2, keepdim=True)
    found = lag_features(torch.tensor([[0.2]]), 4, torch.tensor([[0.05]]))
    assert_close(found, expected, atol=5e-3, rtol=0)


def test_stokes_parameters_give_back_the_polarization(gaussian):
    state = torch.tensor([0.6, 0.8j])
    channel = (state[:, None, None] * gaussian(6, 5)).view(1, 1, 12, 5)
    shares, states = paths(SMALL)[0]._replace(stokes=stokes(channel, 2)).polarization()
    assert_close(shares, torch.tensor([[2.0, 0.0]]))
    assert_close((states[0, 0] @ state.conj()).abs(), torch.tensor(1.0))


def test_modes_are_the_dense_eigenvalues():
    covariance, dense = paths(SMALL)
    assert_close(
        covariance.modes(8).values[0], torch.linalg.eigvalsh(dense).flip(0)[:8], rtol=1e-3, atol=0
    )


def test_eigenvector_signs_do_not_depend_on_the_route():
    matrix = paths(SMALL)[0].matrix
    assert_close(leading(matrix, 8)[1][:, -4:], leading(matrix, 20)[1][:, -4:], atol=1e-3, rtol=0)


def test_likelihood_and_solve_match_autograd(gaussian):
    root, rows = gaussian(3, 40, 90).real, gaussian(3, 2, 40)
    matrix = (root @ root.mT / 45).requires_grad_()
    solved = torch.linalg.solve(matrix + 0j, rows.mT).mT
    plain = (matrix.logdet() + (rows.conj() * solved).sum(2).real.mean(1)) / 40
    for ours, theirs in (
        (gaussian_loss(matrix, rows), plain),
        (solve(matrix, rows).real, solved.real),
    ):
        assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
        a, b = (
            torch.autograd.grad(x.square().sum(), matrix, retain_graph=True)[0]
            for x in (ours, theirs)
        )
        assert_close(a + a.mT, b + b.mT, atol=1e-2, rtol=1e-3)


@given(st.integers(0, 1000), st.sampled_from([0.0, 0.05, 3.0]))
def test_no_nearby_loading_beats_water_filling(seed, noise):
    generator = torch.Generator().manual_seed(seed)
    values = (3 * torch.randn(1, 8, generator=generator)).exp().double()
    worths = values * (0.1 + torch.rand(1, 8, generator=generator))

    def error(gains):
        floor = (gains.square() * (noise + 0.023 * values)).mean(1, keepdim=True)
        return (worths / (1 + gains.square() * values / floor)).sum(1)

    gains = water_filling(values, worths, 0.023, noise)
    shaken = (gains + 0.05 * gains.max() * torch.randn(200, 8, generator=generator)).abs()
    assert error(gains) <= error(shaken).min() * (1 + 1e-9)


@given(st.integers(1, 64))
def test_spreading_is_unitary_with_constant_modulus(count):
    mixing = spreading(count, torch.device("cpu"))
    assert_close(mixing @ mixing.mH, torch.eye(count) + 0j)
    assert_close(power(mixing), torch.full((count, count), 1 / count))


@pytest.mark.parametrize("ports", ["spread", "diagonal", "none", "dft"])
def test_lmmse_is_the_textbook_estimate(gaussian, ports):
    covariance, dense = paths(SMALL)
    request = PortRequest(6, relative_error=0.02, pilot_noise=torch.tensor([0.01]))
    if ports == "dft":
        selection = dft_ports(covariance, DftBasis(SMALL), request, False)
    else:
        selection = eigen_ports(covariance, request, ports, False)
    matrix, reported = port_matrix(selection.ports, SMALL), gaussian(6)
    gram = matrix.mH @ dense @ matrix
    assert_close(selection.prior.gram[0], gram, atol=2e-3 * float(gram.abs().max()), rtol=0)
    on_subband = power(matrix).view(SMALL.antennas, SMALL.subbands, -1).sum((0, 2)).max()
    noise = 0.01 * SMALL.users * SMALL.subbands * on_subband
    expected = dense @ matrix @ torch.linalg.solve(gram + noise * torch.eye(6), reported)
    found = Lmmse()(Evidence(Feedback(reported.view(1, 1, 6, 1)), selection, None))
    assert nmse(expected.view(found.shape), found) < 1e-4


def test_dft_ports_hold_the_most_expected_power():
    covariance, dense = paths(SMALL)
    basis = DftBasis(SMALL)
    values, vectors = torch.linalg.eigh(dense)
    roots = (vectors * values.clamp(min=0).sqrt()).T.reshape(-1, *SMALL.sample_shape)
    best = basis.grid_power(roots).sum(0).movedim(2, 0).flatten(1).topk(6).values.sum(1).max()
    found = dft_ports(covariance, basis, PortRequest(6), False).prior.gram[0].diagonal().sum().real
    assert_close(found, best, rtol=1e-3, atol=0)


@pytest.fixture(scope="module")
def score(uma):
    """The mean SGCS of the closed-form covariance, built with the given keys."""
    train, batch = Air(PAPER).sound(uma(PAPER, 256, Split.TRAIN)), Air(PAPER).sound(uma(PAPER, 200))

    def mean_sgcs(codebook, **keys):
        selector = periodogram(**keys)
        selector.fit([train])
        estimate = FeedbackLink(PAPER, selector, codebook, Lmmse())(batch).estimate
        return float(sgcs(batch.downlink, estimate).mean())

    return mean_sgcs


def test_each_step_of_the_loading_lowers_the_error(score):
    none, diagonal, spread = (
        score(Type2(PAPER), loading=loading, weighting=False)
        for loading in ("none", "diagonal", "spread")
    )
    assert none < diagonal < spread


def test_the_reference_port_rescues_the_eigenvector_ue(score):
    codebook = Rel17(PAPER, search="eigenvector")
    assert score(codebook, ue="eigenvector") > score(codebook) + 0.08


def test_the_network_learns_and_is_not_told_the_noise_level():
    torch.manual_seed(0)
    selector, request = (
        TrainedCovarianceSelector(LearnedCovariance(SMALL, width=32, depth=1), PortDesigner(SMALL)),
        PortRequest(8),
    )
    train, held_out = (UrbanMacro(SMALL).sample(128, 0, s) for s in (Split.TRAIN, Split.TEST))
    before = selector.loss(Air(SMALL).sound(held_out), request)
    optimizer = torch.optim.Adam(selector.parameters(), 5e-3)
    for _ in range(25):
        optimizer.zero_grad()
        selector.loss(Air(SMALL).sound(train), request).backward()
        optimizer.step()
    after = selector.loss(Air(SMALL).sound(held_out), request)
    assert after < before - 0.5
    assert selector.loss(Air(SMALL, Snr(noise_error_db=3)).sound(held_out), request) == after


def test_the_center_is_a_lone_path_between_beams():
    frame, path = RealFrame(PAPER), torch.tensor([[0.31, -0.07]])
    channel = frame.shift(-path)[:, None, :, None].repeat(1, 1, 2, 8)
    found = frame.peak(frame.periodogram(channel).sum(1))
    assert_close(found, path, atol=0.01, rtol=0)


def test_estimates_stay_finite_under_any_pilot_noise(uma):
    link = FeedbackLink(PAPER, periodogram(), Type2(PAPER), Lmmse())
    assert link(Air(PAPER, Snr(csi_rs_db=-100)).sound(uma(PAPER, 100))).estimate.isfinite().all()


def test_too_few_ports_for_a_reference_are_refused_at_once():
    with pytest.raises(InputError, match=r"ports.count=2"):
        FeedbackLink(PAPER, periodogram(ue="eigenvector"), Type2(PAPER, 2), None, 2)


def test_a_system_past_the_limit_is_refused():
    with pytest.raises(InputError, match=r"system.subbands=52 is past the 1024"):
        LearnedCovariance(System(horizontal=16, subbands=52))


def test_muon_steps_as_torch_does(gaussian):
    assert (torch.linalg.svdvals(orthogonalized(gaussian(48, 16).real)) - 1).abs().max() < 0.35
    ours, theirs = (torch.nn.Parameter(torch.ones(16, 48)) for _ in range(2))
    optimizers = [
        Muon([ours], 0.1),
        torch.optim.Muon([theirs], 1e-3, 0.1, adjust_lr_fn="match_rms_adamw"),
    ]
    for gradient in gaussian(3, 16, 48).real:
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.05 * (theirs - 1).norm()
