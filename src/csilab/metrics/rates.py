"""Achievable rates in bit/s/Hz, as means over subbands, for channels of unit mean power."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from csilab.phy.linalg import energy, inverse_root, power
from csilab.phy.precoding import by_drop, zero_forcing
from csilab.phy.records import Channel, Estimate


def single_user_rate(
    downlink: Channel, estimate: Estimate, snr: Float[Tensor, " sample"]
) -> Float[Tensor, " sample"]:
    """log2 det(I + SNR·(HW)ᴴHW), with the whole power split equally over the layers."""
    rank = estimate.shape[1]
    received = (downlink[:, :, None] * estimate.conj()[:, None]).sum(3)
    received = received * inverse_root(energy(estimate, 2)).transpose(1, 2)
    if rank == 1:
        return torch.log1p(snr[:, None] * power(received).sum((1, 2))).mean(-1) / math.log(2)
    received = received.movedim(-1, 1).to(torch.complex128)
    gram = received.mH @ received * (snr / rank)[:, None, None, None]
    nats = torch.linalg.slogdet(gram + torch.eye(rank, device=gram.device)).logabsdet
    return nats.mean(-1).float() / math.log(2)


def user_rates(
    layer: Estimate,
    estimate: Estimate,
    snr: Float[Tensor, " sample"],
    users: int,
    regularization: float = 0.0,
) -> Float[Tensor, "drop user"]:
    """Each user's log2(1 + SINR) on its strongest layer, under zero-forcing at equal power.

    A drop is `users` consecutive samples, and samples past the last whole drop are left out.
    """
    gains = power(zero_forcing(by_drop(estimate, users), regularization, by_drop(layer, users)))
    gains = gains * snr[: len(gains) * users].view(-1, 1, users, 1) / users
    # Subtracting the signal from the total would cancel to zero at high SNR.
    interference = (gains * (1 - torch.eye(users, device=gains.device))).sum(-1)
    sinr = gains.diagonal(dim1=-2, dim2=-1) / (1 + interference)
    return torch.log2(1 + sinr).mean(1).float()
