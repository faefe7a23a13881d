"""Puts a trained run into the package as `builtin:NAME`, with its weights in half precision.

    python benchmarks/ship.py outputs/NAME decoder

Record its command, its training time and its scores in src/csilab/models/models.toml.
"""

import sys

import torch

from csilab.data.tensors import save_tensors
from csilab.runs import checkpoint
from csilab.runs.builtin import FOLDER
from csilab.runs.migrations import FORMAT_VERSION


def halved(state, trained):
    """Only what was trained by gradient. Running means and fitted tables are small."""
    return {key: value.half() if key in trained else value for key, value in state.items()}


if __name__ == "__main__":
    run, name = sys.argv[1:]
    stored = checkpoint.read(run)
    parts = {
        role: halved(stored.parts[role], dict(part.named_parameters()))
        for role, part in stored.link(run).parts.items()
    }
    assert all(torch.isfinite(value).all() for part in parts.values() for value in part.values())
    fields = stored._replace(parts=parts)._asdict()
    save_tensors(FOLDER / f"{name}.ckpt", {"format_version": FORMAT_VERSION, **fields})
