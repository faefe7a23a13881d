import importlib
import sys
import textwrap

import pytest


@pytest.fixture
def own(tmp_path, monkeypatch):
    """Writes the user's own files, and returns the flag that finds their configs.

    Modules are imported afresh afterwards, as they would be in a new process.
    """
    folder = tmp_path / "own"
    (folder / "conf").mkdir(parents=True)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for file in folder.glob("*.py"):
            sys.modules.pop(file.stem, None)
        importlib.invalidate_caches()

    def write(files):
        for name, text in files.items():
            path = folder / (name if name.endswith(".py") else f"conf/{name}")
            path.parent.mkdir(exist_ok=True)
            path.write_text(textwrap.dedent(text))
        forget()
        return f"--config-dir={folder}/conf"

    yield write
    forget()


@pytest.fixture(scope="session")
def small(tiny):
    """Few samples of a small system, with no baselines."""
    return [*tiny, "system.horizontal=2", "system.vertical=2", "system.users=2", "baselines=none"]
