"""`csilab-export`: a run's networks as ONNX, and its tables as .mat and .npz."""

from importlib.util import find_spec

import torch
from omegaconf import DictConfig

from csilab.console import say
from csilab.errors import InputError
from csilab.experiment.typed import resolved
from csilab.runs import checkpoint
from csilab.runs.export import networks_of, tables_of, write_onnx, write_tables
from csilab.runs.folder import claim, tidy
from csilab.storage import file_digest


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
    config["contents"] = {"run": file_digest(checkpoint.locate(config["run"]))[:20]}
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
