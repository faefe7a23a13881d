"""Which code a stored config may name. Building a config runs every `_target_` in it."""

import re
from collections.abc import Collection

from csilab.errors import InputError
from csilab.experiment.config import Config, read_yaml, search_path, stored_targets, targets

TORCH_CLASS = re.compile(r"torch\.(nn|optim)\.[A-Z]\w+")


def require_trusted(config: Config, label: str, allow: Collection[str] = ()) -> None:
    """Refuse a target that is not in `allow`, in the user's config groups, or a torch layer."""
    named = sorted(stored_targets(config))
    unknown = {
        k: name for k, name in named if name not in allow and not TORCH_CLASS.fullmatch(name)
    }
    groups = {key.split(".")[0] for key in unknown}
    if "baselines" in groups:
        groups |= {"selector", "codebook", "reconstructor"}
    folders = [f for root in search_path() for f in root.iterdir() if f.name in groups]
    files = [file for folder in folders for file in folder.rglob("*.yaml")]
    known = [name for file in files for _, name in targets(read_yaml(file))]
    for key, name in unknown.items():
        if name not in known:
            raise InputError(
                f"{label} names {key}={name}, which none of your configs does. "
                "If you trust that code, add its YAML with --config-dir"
            )
