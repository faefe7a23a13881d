"""A hash of the source code that a `_target_` runs."""

import functools
import hashlib
import math
import re
import site
import sys
import sysconfig
import uuid
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil

IMPORT = re.compile(r"(?:^|[:;])[ \t]*(?:from\s+([.\w]+)\s+)?import\s+(\([^)]*\)|.*)", re.MULTILINE)
CSILAB = Path(__file__).parents[1]
LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


_doubt_after = math.inf


def doubt_edited_code() -> None:
    """In a Python session, a file that was edited since the start may not be the code that runs."""
    global _doubt_after
    _doubt_after = psutil.Process().create_time()
    code_digest.cache_clear()


@functools.cache
def code_digest(name: str, named: Any) -> str:
    """Of the file that a target names, and of all that the file imports in turn.

    The search stops at installed libraries, other than csilab and the target's own package. It is
    done once, so a file that changes after its import does not change what the hash stands for.
    """
    package, homes = name.partition(".")[0], [name.rsplit(".", n)[0] for n in (1, 2)]
    if package == "torch":
        return name
    home = next(each for each in (*homes, package) if each in sys.modules)
    path = getattr(sys.modules[home], "__file__", None)
    if path is None:
        # Code from a notebook cannot be told from its next version, so nothing of it is reused.
        return uuid.uuid4().hex[:20]
    hashes, waiting = dict[Path, str](), [Path(path)]
    while waiting:
        if (file := waiting.pop()) in hashes or file == CSILAB / "__init__.py":
            continue
        source = file.read_bytes().replace(b"\r\n", b"\n")
        edited = file.stat().st_mtime > _doubt_after
        hashes[file] = uuid.uuid4().hex if edited else hashlib.sha256(source).hexdigest()
        waiting += _imported(file, source.decode(errors="replace"), package)
        if file.is_relative_to(CSILAB):
            waiting += file.parent.glob("*.toml")
    return hashlib.sha256("".join(sorted(hashes.values())).encode()).hexdigest()[:20]


def _imported(file: Path, source: str, package: str) -> Iterator[Path]:
    """The files that a source's imports can name. They are found without running any."""
    for base, names in IMPORT.findall(source):
        dots = len(base) - len(base.lstrip("."))
        for name in ["", *re.findall(r"[\w.]+", names)]:
            parts = [part for part in f"{base}.{name}".split(".") if part]
            roots = file.parents[dots - 1 : dots] if dots else _roots(*parts[:1], package=package)
            for root in roots:
                for depth in range(len(parts)):
                    yield from _files(root.joinpath(*parts[: depth + 1]))


def _files(module: Path) -> list[Path]:
    return [file for file in (module.with_suffix(".py"), module / "__init__.py") if file.is_file()]


def _roots(name: str = "", *, package: str) -> list[Path]:
    """The folders that hold a top-level module, unless it is an installed library."""
    if not name.isidentifier() or name in sys.stdlib_module_names or name == "__main__":
        return []
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
    places = spec and (spec.submodule_search_locations or [spec.origin])
    roots = [Path(place).parent for place in places or () if place]
    installed = any(
        "site-packages" in r.parts or any(map(r.is_relative_to, LIBRARIES)) for r in roots
    )
    return roots if name in (package, "csilab") or not installed else []
