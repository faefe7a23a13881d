import copy

import pytest
import torch
from torch.testing import assert_close

from csilab.channels.base import Split
from csilab.channels.urban import UrbanMacro
from csilab.data.splits import ChannelData, Sizes
from csilab.errors import InputError
from csilab.phy.air import Air
from csilab.phy.system import System
from csilab.training.fitting import complete
from csilab.training.modules import CodebookStage, ReconstructorStage, SelectorStage
from csilab.training.schedule import Hardware, Schedule

SYSTEM = System(horizontal=2, vertical=2, subbands=4, users=2)
SMALL = {"channels": [8, 16], "strides": [[1, 1], [2, 2]]}
STAGES = (SelectorStage, CodebookStage, ReconstructorStage)


@pytest.fixture
def train(make_link, tmp_path_factory):
    """Trains one stage of a link with three networks."""
    cache = tmp_path_factory.mktemp("cache")

    def run(kind, schedule, device="cpu", **hardware):
        keys = {"selector_keys": SMALL, "reconstructor_keys": SMALL, "codebook_keys": {"width": 16}}
        link = make_link(SYSTEM, "cnn", "evcsinet", "residual", 8, **keys).to(device)
        sizes, before = Sizes(512, 128, 8), copy.deepcopy(link)
        data = ChannelData(UrbanMacro(SYSTEM), Air(SYSTEM), sizes, cache, torch.device(device))
        stage = kind(link, schedule, Hardware(device, **hardware), 0)
        complete(stage, data, tmp_path_factory.mktemp("stage"), lambda *_: None)
        return stage, before, data

    return run


@pytest.mark.parametrize("kind", STAGES)
def test_a_stage_trains_its_own_part_and_keeps_its_best_epoch(train, kind):
    stage, before, data = train(kind, Schedule(3, 64, 1e-2))
    assert stage.history[-1]["val_loss"] < 0.99 * stage.history[0]["val_loss"]
    for role, part in stage.link.parts.items():
        if role != stage.role:
            assert_close(part.state_dict(), before.parts[role].state_dict(), rtol=0, atol=0)
    with torch.no_grad():
        [(name, values), *_] = stage.scores(next(iter(data.batches(Split.VALIDATION)))).items()
    best = (min if name == "loss" else max)(record[f"val_{name}"] for record in stage.history)
    assert float(values.mean()) == pytest.approx(best, rel=1e-5)


def test_a_later_and_worse_epoch_is_not_kept(make_link):
    stage = SelectorStage(make_link(SYSTEM, "cnn", selector_keys=SMALL), Schedule(), Hardware(), 0)
    for epoch, share in enumerate([0.2, 0.9, 0.5]):
        stage.part.network.head.bias.fill_(epoch)
        stage.conclude_epoch([{"port_power": torch.tensor([share])}], {})
    assert (stage.best["network.head.bias"] == 1).all()
    with pytest.raises(InputError, match=r"diverged.*training\.selector\.learning_rate"):
        stage.conclude_epoch([{"port_power": torch.tensor([torch.nan])}], {})


def test_the_schedules():
    cycle = Schedule(learning_rate=1.0)
    assert [cycle.rate(x) for x in (0, 0.15, 0.575, 1)] == pytest.approx([0.04, 1, 0.5, 0])
    assert Schedule(learning_rate=3e-6, shape="constant").rate(0.9) == 3e-6


@pytest.mark.gpu
@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("kind", STAGES)
def test_cuda_graphs_train_as_eager_steps_do(train, kind, mixed):
    eager, graphed = (
        train(kind, Schedule(4, 64, 1e-2, clip=1.0), "cuda", cuda_graphs=g, mixed_precision=mixed)[
            0
        ]
        for g in (False, True)
    )
    assert graphed.graphed and not eager.graphed
    assert graphed.history[-1]["val_loss"] < 0.99 * graphed.history[0]["val_loss"]
    for ours, plain in zip(graphed.history[1:], eager.history[1:], strict=True):
        for name in ("train_loss", "val_loss"):
            assert ours[name] == pytest.approx(plain[name], rel=0.05)
