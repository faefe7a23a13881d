"""`csilab-export`: a run's networks as ONNX, and its tables as .mat and .npz."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import torch
from omegaconf import DictConfig

from csilab.errors import InputError
from csilab.link import FeedbackLink
from csilab.phy.part import Network, Part
from csilab.phy.storage import atomic
from csilab.runs import checkpoint
from csilab.runs.config import resolved
from csilab.runs.folder import claim, tidy
from csilab.training.progress import say

OPSET = 18
"""The lowest that PyTorch's exporter writes, so that most tools can read it."""

Tables = dict[str, Any]


@tidy()
def run(cfg: DictConfig) -> None:
    config = resolved(cfg)
    if config["run"] is None:
        raise InputError("run is not set: name a trained run's folder, as in run=outputs/NAME")
    link = checkpoint.load(config["run"])
    networks, tables = networks_of(link), tables_of(link)
    if not networks and not tables:
        raise InputError(f"run={config['run']} has no network and no table to export")
    if networks and not (find_spec("onnx") and find_spec("onnxscript")):
        raise InputError("networks need the onnx extra: pip install onnx onnxscript")
    with claim(config) as folder:
        for name, network in networks.items():
            write_onnx(folder / f"{name}.onnx", network)
            with torch.no_grad():
                ends = network.example, network.module(network.example)
            shapes = (", ".join(["sample", *map(str, end.shape[1:])]) for end in ends)
            say("{}.onnx: input [{}], output [{}]".format(name, *shapes))
        for role, arrays in tables.items():
            write_tables(folder / role, arrays)
            listed = (f"{name} {list(array.shape)}" for name, array in arrays.items())
            say(f"{role}.mat, {role}.npz: {', '.join(listed)}")
    say(f"Folder: {folder}")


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
