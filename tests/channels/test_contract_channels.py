"""What every source of channels owes the commands."""

import json
from dataclasses import asdict
from itertools import combinations

import numpy as np
import torch

from csilab.channels.base import Simulator, Split
from csilab.experiment.build import build_source

SPLITS = (Split.TRAIN, Split.VALIDATION, Split.TEST)


def test_a_source_keeps_the_contract(
    option, uma, tmp_path, write_scenario, every_channel, every_system
):
    system, node = every_system, option("channel", every_channel)
    if every_channel == "file":
        node["path"] = tmp_path / "pairs.npz"
        np.savez(node["path"], **uma(system, 40)._asdict())
    elif every_channel == "deepmimo":
        node |= {"path": write_scenario(tmp_path), "xpr_db": 9}
    source, twin = (build_source({"channel": node, "system": asdict(system)}) for _ in range(2))
    assert source.system == system

    def read(source, split):
        if isinstance(source, Simulator):
            return source.sample(20, 0, split)
        samples = source.part(split, 0)
        return samples.read(np.arange(len(samples)))

    parts = [read(source, split) for split in SPLITS]
    assert torch.equal(parts[2].downlink, read(twin, Split.TEST).downlink)
    for pair in parts:
        assert (pair.uplink is not None) == source.has_uplink
        for link in pair[: 1 + source.has_uplink]:
            assert link.dtype == torch.complex64 and link.shape[1:] == system.sample_shape
            assert len(link) and link.isfinite().all() and link.flatten(1).any(1).all()
    if isinstance(source, Simulator):
        parts.append(read(source, Split.FILE))
    else:
        assert json.loads(json.dumps(source.identity())) == twin.identity()
        places, count = source.positions()
        assert len(set(places)) == len(places) == len(source.whole()) and max(places) < count
    for first, second in combinations(parts, 2):
        assert not {*first.downlink[:, 0, 0, 0].tolist()} & {*second.downlink[:, 0, 0, 0].tolist()}
