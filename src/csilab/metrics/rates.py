"""Achievable rates in bit/s/Hz, as means over subbands, for channels of unit mean power."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from csilab.phy.drops import Drops, streams
from csilab.phy.linalg import energy, inverse_root, power
from csilab.phy.precoding import zero_forcing
from csilab.phy.records import Channel, ErrorCovariance, Estimate


def single_user_rate(
    downlink: Channel, estimate: Estimate, snr: Float[Tensor, " sample"]
) -> Float[Tensor, " sample"]:
    """log2 det(I + SNR·(HW)ᴴHW), with the whole power split equally over the layers."""
    rank = estimate.shape[1]
    received = (downlink[:, :, None] * estimate.conj()[:, None]).sum(3)
    received = received * inverse_root(energy(estimate, 2)).transpose(1, 2)
    if rank == 1:
        return torch.log1p(snr[:, None] * power(received).sum((1, 2))).mean(-1) / math.log(2)
    received = received.movedim(-1, 1).mT.to(torch.complex128)
    return _log2_det(received * (snr / rank).sqrt()[:, None, None, None]).mean(-1).float()


def user_rates(
    layers: Estimate,
    estimate: Estimate,
    snr: Float[Tensor, " sample"],
    drops: Drops,
    regularization: float = 0.0,
    error: ErrorCovariance | None = None,
) -> Float[Tensor, "drop user"]:
    """Each user's rate, with every layer of its drop served by zero-forcing at equal power.

    A UE receives through its strongest combiners, one for each layer, which `layers` holds. It
    decodes its own layers jointly: log2 det(I + Q⁻¹SSᴴ), where S is the channel of its own layers
    and Q the covariance of the noise and of the other users' layers. With one layer, that is
    log2(1 + SINR). `estimate` may have fewer entries on its last axis than `layers`: each one
    then gives the precoder of that many neighbors.
    """
    users, rank = drops.shape[1], estimate.shape[1]
    channels = streams(layers, drops).view(len(drops), estimate.shape[3], -1, estimate.shape[2])
    errors = None if error is None else error[drops].flatten(1, 2)[:, None]
    received = zero_forcing(streams(estimate, drops), regularization, channels, errors)
    received = received.reshape(len(drops), -1, users * rank, users * rank)
    share = snr[drops][:, None] / (users * rank)
    # Subtracting the signal from the total would cancel to zero at high SNR.
    others = 1 - torch.eye(users, device=snr.device)
    if rank == 1:
        gains = power(received) * share[..., None]
        sinr = gains.diagonal(dim1=-2, dim2=-1) / (1 + (gains * others).sum(-1))
        return torch.log2(1 + sinr).mean(1).float()
    received = received.unflatten(2, (users, rank)) * share[..., None, None].sqrt()
    interference = received * others.repeat_interleave(rank, 1)[:, None]
    return (_log2_det(received) - _log2_det(interference)).mean(1).float()


def _log2_det(rows: Tensor) -> Tensor:
    """log2 det(I + AAᴴ) of each matrix A."""
    identity = torch.eye(rows.shape[-2], device=rows.device)
    return torch.linalg.slogdet(identity + rows @ rows.mH).logabsdet / math.log(2)
