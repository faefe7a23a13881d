"""One file with a whole link: its weights, its fitted baselines and its config."""

import hashlib
import pickle
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from csilab.errors import InputError
from csilab.experiment.build import build_link
from csilab.experiment.config import LOCAL_KEYS, Config
from csilab.link import ROLES, FeedbackLink
from csilab.runs.jobs import CHECKPOINT
from csilab.runs.trust import require_trusted
from csilab.storage import atomic

FORMAT_VERSION = 1

State = dict[str, Tensor]


class Checkpoint(NamedTuple):
    """`parts` holds each role's weights, and `baselines` each fitted selector's.

    `seen` holds the fingerprints of the stored samples that the run must not be scored on.
    """

    config: Config
    parts: dict[str, State]
    baselines: dict[str, State]
    seen: Tensor

    def digest(self) -> str:
        """A hash of the link's weights."""
        tensors = (tensor for state in self.parts.values() for tensor in state.values())
        return hashlib.sha256(b"".join(t.numpy().tobytes() for t in tensors)).hexdigest()[:20]


def state_of(module: torch.nn.Module) -> State:
    return {name: tensor.cpu() for name, tensor in module.state_dict().items()}


def save(
    folder: Path, config: Config, link: FeedbackLink, baselines: dict[str, State], seen: Tensor
) -> None:
    checkpoint = Checkpoint(
        {key: value for key, value in config.items() if key not in LOCAL_KEYS},
        {role: state_of(part) for role, part in link.parts.items()},
        baselines,
        seen,
    )
    with atomic(folder / CHECKPOINT) as partial:
        torch.save({"format_version": FORMAT_VERSION, **checkpoint._asdict()}, partial)


def read(run: Path | str, allow: Collection[str] = (), key: str = "run") -> Checkpoint:
    """The checkpoint of a run's folder, or the file itself.

    It may only name targets that the user's own config groups name, or that `allow` lists.
    """
    path = Path(str(run)).expanduser()
    path = path if path.is_file() else path / CHECKPOINT
    if not path.is_file():
        raise InputError(f"{key}={run} is not a trained run: there is no {path}")
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError):
        raise InputError(f"{key}={run}: {path} is damaged, or holds more than plain data") from None
    if not isinstance(stored, dict) or "format_version" not in stored:
        raise InputError(f"{key}={run}: {path} is not a csilab checkpoint")
    if stored["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"{key}={run} has format version {stored['format_version']}, and this csilab reads "
            f"version {FORMAT_VERSION}: upgrade csilab"
        )
    # Checkpoints of simulated channels need no fingerprints.
    stored.setdefault("seen", torch.empty(0, 6))
    if not all(isinstance(stored.get(field), dict) for field in ("config", "parts", "baselines")):
        raise InputError(f"{key}={run}: {path} is not a whole csilab checkpoint")
    require_trusted(stored["config"], f"{key}={run}", allow)
    return Checkpoint(*(stored[field] for field in Checkpoint._fields))


def load(run: Path | str, allow: Collection[str] = ()) -> FeedbackLink:
    """The trained link of a run, on the CPU."""
    checkpoint = read(run, allow)
    link = build_link(checkpoint.config)
    for role in ROLES:
        load_part(link, role, checkpoint, run)
    return link


def load_part(link: FeedbackLink, role: str, checkpoint: Checkpoint, run: Path | str) -> None:
    try:
        link.parts[role].load_state_dict(checkpoint.parts[role])
    except RuntimeError:
        raise InputError(
            f"run={run} has {role} weights of another shape than its code now builds: train again"
        ) from None
