"""Parts get what was typed, nested parts build and load, and the link checks what they send."""

import pytest
import torch

import csilab as api
from csilab.channels.base import Split
from csilab.errors import InputError
from csilab.experiment.constructors import signature
from csilab.selectors.cnn import CnnSelector

SYSTEM = api.System()
SHORT = ["reconstructor=none", "training.selector.epochs=1", "training.selector.batch_size=16"]
NETWORK = "channels: [4]\nstrides: [[2, 2]]\n"


def test_a_subclass_gets_the_settings_of_its_base(csilab, own, small):
    source = """
        from csilab.selectors.cnn import CnnSelector
        class Mine(CnnSelector):
            def __init__(self, extra=1, **kwargs):
                super().__init__(**kwargs)
    """
    flag = own({"mine.py": source, "selector/mine.yaml": f"_target_: mine.Mine\n{NETWORK}"})
    keys = [flag, *small, *SHORT, "padding=zero", "loss=bce", "ports=orthogonal"]
    plain = csilab("train", *keys, "selector.channels=[4]", "selector.strides=[[2,2]]")
    assert csilab("train", *keys, "selector=mine").link["sgcs"] == plain.link["sgcs"]
    assert csilab("train", *keys, "selector=mine", "+selector.lables=1").refused("selector.labels?")


class Fixing(CnnSelector):
    def __init__(self, system, **kwargs):
        super().__init__(system, 2, padding="zero", **kwargs)


class Dropping(CnnSelector):
    def __init__(self, system, **kwargs):
        super().__init__(system)


class Deeper(Fixing):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)


class Logged:
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)


class Mixed(Logged, CnnSelector):
    pass


class Merging(CnnSelector):
    def __init__(self, system, **kwargs):
        options = {"labels": "uplink", **kwargs}
        super().__init__(system, **options)


@pytest.mark.parametrize("kind", [Mixed, Merging])
def test_other_ways_to_pass_keywords_on(kind):
    assert signature(kind).parameters.keys() == signature(CnnSelector).parameters.keys()


def test_a_setting_that_a_subclass_withholds_is_refused(csilab, own):
    source = """
        from csilab.selectors.classical import Paired
        class Fixed(Paired):
            def __init__(self, system):
                super().__init__(system)
    """
    flag = own({"fixed.py": source, "selector/fixed.yaml": "_target_: fixed.Fixed"})
    result = csilab("evaluate", flag, "selector=fixed", "ports=orthogonal")
    assert result.refused("ports=orthogonal", "does not pass `oversampling` on")


class Forgetful(api.Paired):
    weights = 1

    def fit(self, batches):
        self.weights = self.basis.grid_power(next(iter(batches)).downlink * 1e6).mean(0) ** 4

    def scores(self, uplink):
        return self.basis.grid_power(uplink.channel * 1e6) * self.weights


def test_a_fit_that_a_checkpoint_would_lose_is_refused(uma):
    link = api.FeedbackLink(SYSTEM, Forgetful(SYSTEM), api.Type2(SYSTEM))
    with pytest.raises(InputError, match="state_dict does not restore"):
        api.fit(link, uma(SYSTEM, 20, Split.TRAIN), uma(SYSTEM, 20, Split.VALIDATION))


def test_only_what_a_subclass_passes_on_is_offered_to_it():
    passed = {"system", "criterion", "labels", "rotation", "channels", "strides"}
    assert signature(Fixing).parameters.keys() == signature(Deeper).parameters.keys() == passed
    assert list(signature(Dropping).parameters) == ["system"]
    assert not signature(Dropping).open and not signature(Deeper).open


NESTED = {
    "nested.py": """
        import torch
        import csilab

        class Gains(torch.nn.Module):
            def __init__(self, system, first, layers):
                super().__init__()
                self.gains = torch.nn.Parameter(torch.full((system.antennas, 1), first))
                self.layers = layers

        class Scaled(csilab.Reconstructor):
            def __init__(self, inner):
                super().__init__()
                self.inner = inner
            def forward(self, evidence):
                return super().forward(evidence) * self.inner.gains
            def loss(self, evidence, downlink):
                return self.inner.gains[0].square().sum(), self(evidence)
    """,
    "reconstructor/scaled.yaml": """
        _target_: nested.Scaled
        first: 1.0
        inner:
          _target_: nested.Gains
          layers:
            _target_: torch.nn.Sequential
            _args_: [{_target_: torch.nn.Conv1d, in_channels: 1, out_channels: 1, kernel_size: 1}]
    """,
}


def test_nested_targets_build_save_and_load(csilab, own, small):
    flag = own(NESTED)
    keys = ["selector=paired", "reconstructor=scaled", "reconstructor.first=2.0"]
    optimizer = "training.reconstructor.optimizer={_target_:torch.optim.SGD,momentum:0.5}"
    trained = csilab("train", flag, *small, *keys, "training.reconstructor.epochs=1", optimizer)
    assert csilab("evaluate", flag, f"run={trained.folder}").rows == trained.rows
    assert csilab("evaluate", f"run={trained.folder}").refused("nested.Scaled", "--config-dir")
    inner = api.load(trained.folder, allow=["nested.Scaled", "nested.Gains"]).reconstructor.inner
    assert inner.gains[1:].tolist() == [[2.0]] * 7 and inner.layers[0].padding == (0,)
    assert csilab("train", flag, *small, *keys, "+reconstructor.frist=1").refused("frist")


class Wrong(api.Paired):
    def fit(self):
        pass


class WithCriterion(api.Paired):
    def __init__(self, system):
        super().__init__(system)
        self.loss = torch.nn.MSELoss()


def test_a_part_learns_by_its_familys_protocol_alone():
    with pytest.raises(InputError, match=r"Wrong.fit must take \(self, batches\)"):
        Wrong(SYSTEM).implements("fit")
    assert not WithCriterion(SYSTEM).learns


class Fewer(api.Paired):
    def forward(self, uplink, request):
        return super().forward(uplink, request._replace(count=8))


class Unrounded(api.Type2):
    def encode(self, measurement):
        fields, bits = super().encode(measurement)
        return api.Report(fields._replace(phases=fields.phases + 0.25), bits)


def changed(codebook, **attributes):
    vars(codebook).update(attributes)
    return codebook


@pytest.mark.parametrize(
    ("selector", "codebook", "words"),
    [
        (api.Paired(SYSTEM), api.Type2(SYSTEM, num_ports=16), "built for 16 ports|declares 118"),
        (
            api.Paired(SYSTEM),
            changed(api.Type2(SYSTEM), max_bits=100),
            "declares 100 bits, and sent 230",
        ),
        (api.Paired(SYSTEM), changed(api.Type2(SYSTEM), rank=2), "declares rank 2"),
        (api.Paired(SYSTEM), Unrounded(SYSTEM), "not whole numbers"),
        (Fewer(SYSTEM), api.Type2(SYSTEM), "asked for 32 ports, and chose 8"),
        (api.Paired(api.System(8, 2)), api.Type2(SYSTEM), "another array"),
    ],
)
def test_a_part_that_sends_other_than_it_declares_is_refused(uma, selector, codebook, words):
    with pytest.raises(InputError, match=words):
        api.evaluate(api.FeedbackLink(SYSTEM, selector, codebook), uma(SYSTEM, 10))
