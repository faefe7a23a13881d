"""What a sweep varies, from the record that Hydra writes before its first job."""

from pathlib import Path

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override

RECORD = "multirun.yaml"


def sweep_overrides(folder: Path) -> list[Override]:
    """The experiment's own sweep, and then the typed overrides, which replace its keys."""
    if not (folder / RECORD).exists():
        return []
    hydra = yaml.safe_load((folder / RECORD).read_text(encoding="utf-8"))["hydra"]
    own = [f"{key}={value}" for key, value in (hydra["sweeper"].get("params") or {}).items()]
    overrides = OverridesParser.create().parse_overrides(own + hydra["overrides"]["task"])
    return list({override.get_key_element(): override for override in overrides}.values())


def swept_keys(folder: Path) -> list[str]:
    return [o.key_or_group for o in sweep_overrides(folder) if o.is_sweep_override()]
