import math

import pytest
import torch
from scipy.integrate import quad
from scipy.special import j0

from csilab.channels.base import Split
from csilab.channels.rays import RayModel
from csilab.errors import InputError
from csilab.phy.system import System


def linear(horizontal=8, **settings):
    return System(horizontal, vertical=1, polarizations=1, subbands=1, users=1, **settings)


@pytest.mark.parametrize("spread_deg", [30, 60, 180])
def test_correlations_match_the_integrals_over_the_angles(spread_deg):
    h = RayModel(linear(ue_antennas=2), spread_deg).sample(40_000).downlink[..., 0]
    spread = math.radians(spread_deg)
    expected = quad(
        lambda angle: complex(math.e) ** (1j * math.pi * math.cos(angle)) / spread,
        1,
        1 + spread,
        complex_func=True,
    )[0]
    assert h.abs().square().mean() == pytest.approx(4, rel=0.02)
    assert complex((h[..., 1:] * h[..., :-1].conj()).mean()) / 4 == pytest.approx(
        expected, abs=0.02
    )
    assert complex((h[:, 1] * h[:, 0].conj()).mean()) / 4 == pytest.approx(j0(math.pi), abs=0.02)


def test_a_ray_without_spread_is_a_steering_vector():
    h = RayModel(linear(horizontal_spacing=0.4), 0, start_rad=0.7, rays=1).sample(5).downlink
    steering = torch.exp(2j * math.pi * 0.4 * math.cos(0.7) * torch.arange(8))
    torch.testing.assert_close(h[:, 0, :, 0] / h[:, 0, :1, 0], steering.expand(5, 8))


def test_the_rank_is_the_number_of_rays():
    h = RayModel(linear(ue_antennas=6), 180, rays=3).sample(50).downlink[..., 0]
    assert torch.linalg.matrix_rank(h, rtol=1e-4).max() == 3


def test_a_planar_array_sees_the_rays_in_its_horizontal_plane():
    pair = RayModel(System(4, 2, 2, subbands=3)).sample(4000)
    h = pair.downlink.reshape(4000, 2, 4, 2, 3)
    assert pair.uplink is None and h.dtype == torch.complex64
    assert torch.equal(h[..., 0, 0], h[..., 1, 2])
    assert (h[:, 0] * h[:, 1].conj()).mean().abs() < 0.2


def test_splits_differ_and_repeat():
    model = RayModel(linear())
    train = model.sample(1500, split=Split.TRAIN).downlink
    assert torch.equal(train[:10], model.sample(10, split=Split.TRAIN).downlink)
    assert not torch.equal(train[:10], model.sample(10, split=Split.TEST).downlink)


@pytest.mark.parametrize(
    ("key", "value"), [("spread_deg", -1), ("spread_deg", 400), ("rays", 0), ("start_rad", 57)]
)
def test_bad_settings_are_refused(key, value):
    with pytest.raises(InputError, match=f"channel.{key}={value}"):
        RayModel(linear(), **{key: value})


@pytest.mark.gpu
def test_cuda_draws_the_same_channels():
    model = RayModel(linear(ue_antennas=2))
    on_gpu = model.sample(100, device="cuda").downlink
    torch.testing.assert_close(on_gpu.cpu(), model.sample(100).downlink, atol=1e-3, rtol=0)
