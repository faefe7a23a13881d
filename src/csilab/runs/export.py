"""A link's networks as ONNX, and its tables as .mat and .npz."""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import torch

from csilab.link import FeedbackLink
from csilab.part import Network, Part
from csilab.storage import atomic

OPSET = 18
"""The lowest that PyTorch's exporter writes, so that most tools can read it."""

Tables = dict[str, Any]


def networks_of(link: FeedbackLink) -> dict[str, Network]:
    """Each network under its role, and its own name if that is another."""
    return {
        role if name == role else f"{role}_{name}": network
        for role, part in link.parts.items()
        for name, network in part.networks().items()
    }


def tables_of(link: FeedbackLink) -> dict[str, Tables]:
    """Each role's tables, with those of the parts inside it, such as the CNN's rotation rule."""
    tables = {
        role: {
            "_".join([*filter(None, place.split(".")), name]): array.numpy(force=True)
            for place, inner in part.named_modules()
            if isinstance(inner, Part)
            for name, array in inner.arrays().items()
        }
        for role, part in link.parts.items()
    }
    return {role: arrays for role, arrays in tables.items() if arrays}


def write_onnx(path: Path, network: Network) -> None:
    """One file with `input` and `output`, both with a free first axis, `sample`."""
    # The exporter reports on each of its passes, and on its own use of deprecated names.
    for library in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            network.module.eval(),
            (network.example,),
            input_names=["input"],
            output_names=["output"],
            dynamic_shapes=({0: "sample"},),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        # Stack traces, with the paths of the user's machine.
        node.metadata_props.clear()
    with atomic(path) as partial:
        program.save(partial, external_data=False)


def write_tables(stem: Path, arrays: Tables) -> None:
    """The same names and axes in both formats."""
    with atomic(stem.with_suffix(".npz")) as partial:
        np.savez(partial, **arrays)
    with atomic(stem.with_suffix(".mat")) as partial:
        scipy.io.savemat(partial, arrays, oned_as="column")
