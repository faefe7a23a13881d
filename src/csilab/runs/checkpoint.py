"""One file with a whole link: its weights, its fitted baselines and its config."""

import hashlib
import pickle
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import torch
import yaml
from torch import Tensor

from csilab.errors import InputError
from csilab.link import ROLES, FeedbackLink
from csilab.phy.storage import atomic
from csilab.runs.build import build_link
from csilab.runs.config import LOCAL_KEYS, Config, flattened, search_path
from csilab.runs.jobs import CHECKPOINT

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
    for name, named in flattened(stored["config"]):
        group, _, last = name.partition(".")
        if name.endswith("_target_") and not (
            named in allow or (last == "_target_" and named in known_targets(group))
        ):
            raise InputError(
                f"{key}={run} names {name}={named}, which none of your configs does. "
                "If you trust that code, add its YAML with --config-dir"
            )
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


def known_targets(group: str) -> list[Any]:
    if group not in (*ROLES, "channel", "loss"):
        return []
    files = [file for folder in search_path() for file in (folder / group).glob("*.yaml")]
    return [_named_target(file) for file in files]


def _named_target(file: Path) -> Any:
    try:
        option = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not valid YAML: {str(error).splitlines()[0]}") from None
    return option.get("_target_") if isinstance(option, dict) else None
