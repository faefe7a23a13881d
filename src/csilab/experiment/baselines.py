"""The methods that stand beside the configured link in every table."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import torch

from csilab.channels.base import Split
from csilab.channels.urban import UrbanMacro
from csilab.codebooks.base import Codebook
from csilab.codebooks.beams.base import BeamCodebook
from csilab.codebooks.nr.rel16 import Rel16
from csilab.codebooks.type2 import Type2, payload_bits
from csilab.data.splits import ChannelData
from csilab.errors import InputError
from csilab.experiment.build import build, method_name, recipe
from csilab.experiment.config import Config, option
from csilab.link import FeedbackLink
from csilab.metrics.accuracy import sgcs
from csilab.phy.air import Air, Batch
from csilab.phy.linalg import subband_layers
from csilab.phy.system import System
from csilab.reconstructors.lmmse import Lmmse
from csilab.runs.checkpoint import State, state_of
from csilab.runs.stored import weights_key
from csilab.selectors.base import Selector
from csilab.selectors.classical import PlainAntennas

PORT_SELECTORS = ("strongest", "paired", "static", "wiener", "oracle", "oracle_downlink")
PRIOR_SELECTORS = ("periodogram", "static_eigen")
BEAM_CODEBOOKS = ("dft", "rvq", "grassmannian")
FIT_SAMPLES = 10_240
CHOICE_SAMPLES = 250


class Method(NamedTuple):
    """One row of the table. `note` says which variant it is."""

    name: str
    link: FeedbackLink
    note: str = ""


def _with(config: Config, role: str, name: str, **values: object) -> Config:
    return config | {role: option(role, name) | values, "choices": config["choices"] | {role: name}}


def _selectors(config: Config, link: FeedbackLink, has_uplink: bool) -> dict[str, Selector]:
    if not link.selector.beamformed and not has_uplink:
        return {}
    selectors, own = {}, config["selector"]
    for name in PORT_SELECTORS + (PRIOR_SELECTORS if link.selector.has_prior else ()):
        # A covariance baseline meets the same UE, and has the same kind of ports, as the link.
        alike = ("ue", "beamforming") if name in PRIOR_SELECTORS else ()
        named = _with(config, "selector", name, **{k: v for k, v in own.items() if k in alike})
        with suppress(InputError):
            selector = build("selector", recipe(named, "selector"))
            if has_uplink or selector.observes in ("nothing", "downlink"):
                selectors[name] = selector
    return selectors


def fit_baselines(config: Config, link: FeedbackLink, data: ChannelData) -> dict[str, State]:
    """The weights of the baseline selectors that learn, from the first training samples."""
    selectors = _selectors(config, link, data.source.has_uplink)
    learners = {name: selector for name, selector in selectors.items() if selector.learns}
    batches = data.batches(Split.TRAIN, FIT_SAMPLES)
    for selector in learners.values():
        selector.to(data.device).fit(batches)  # type: ignore[operator]
    return {name: state_of(selector) for name, selector in learners.items()}


def still_fitting(fitted: dict[str, State], old: Config, new: Config) -> dict[str, State]:
    """The fitted baselines whose weights still hold under a changed config."""

    def key(config: Config, name: str) -> Config:
        return weights_key(_with(config, "selector", name), "selector")

    names = [name for name in (*PORT_SELECTORS, *PRIOR_SELECTORS) if name in fitted]
    return {name: fitted[name] for name in names if key(old, name) == key(new, name)}


def methods(
    config: Config,
    link: FeedbackLink,
    data: ChannelData,
    fitted: dict[str, State],
    validation: Callable[[int], Iterable[Batch]] | None,
) -> list[Method]:
    """The link, and then each baseline that applies. `validation` gives samples never scored."""
    found = {method_name(config): Method(method_name(config), link)}
    system, choices = link.system, config["choices"]
    candidates = []
    if choices["reconstructor"] != "none":
        plain = FeedbackLink(system, link.selector, link.codebook, None, link.num_ports)
        candidates.append(Method(f"{choices['selector']}+{choices['codebook']}+none", plain))
    candidates += _port_methods(config, link, data.source.has_uplink, fitted)
    candidates += _beam_methods(config, link)
    if not (isinstance(link.codebook, Rel16) or link.system.polarizations == 1):
        candidates += best_rel16(link, data.device, validation)
    for method in candidates:
        found.setdefault(method.name, method)
    for method in found.values():
        method.link.to(data.device)
    return list(found.values())


def _port_methods(
    config: Config, link: FeedbackLink, has_uplink: bool, fitted: dict[str, State]
) -> Iterator[Method]:
    """Each selector with the link's codebook, unless that is trained for the link's own ports."""
    system, count = link.system, config["ports"]["count"]
    codebooks: dict[str, Codebook] = {}
    if link.selector.beamformed and not link.codebook.learns:
        codebooks[config["choices"]["codebook"]] = link.codebook
    if link.codebook.rank == 1 and isinstance(count, int):
        codebooks.setdefault("type2", Type2(system, count))
    selectors = _selectors(config, link, has_uplink)
    for place, (codebook_name, codebook) in enumerate(codebooks.items()):
        for name, selector in selectors.items():
            if (place and name not in ("strongest", "paired")) or (
                selector.learns and name not in fitted
            ):
                continue
            selector.load_state_dict(fitted.get(name, {}))
            ending, reconstructor = ("lmmse", Lmmse()) if selector.has_prior else ("none", None)
            with suppress(InputError):
                baseline = FeedbackLink(system, selector, codebook, reconstructor, count)
                yield Method(f"{name}+{codebook_name}+{ending}", baseline)


def _beam_methods(config: Config, link: FeedbackLink) -> Iterator[Method]:
    if isinstance(link.codebook, BeamCodebook):
        for name in BEAM_CODEBOOKS:
            named = _with(config, "codebook", name, bits=link.codebook.bits)
            with suppress(InputError):
                codebook = build("codebook", recipe(named, "codebook"))
                baseline = FeedbackLink(link.system, PlainAntennas(), codebook)
                yield Method(f"antennas+{name}+none", baseline)


def best_rel16(
    link: FeedbackLink, device: torch.device, validation: Callable[[int], Iterable[Batch]] | None
) -> Iterator[Method]:
    """The combination within the link's payload with the best SGCS on validation samples.

    Where every sample is scored, simulated urban macro channels stand in for those.
    """
    system, rank = link.system, link.codebook.rank
    payload = link.codebook.max_bits or payload_bits(link.num_ports)
    links = {}
    for combination in range(1, 9):
        with suppress(InputError):
            codebook = Rel16(system, param_combination=combination, rank=rank)
            if codebook.max_bits is not None and codebook.max_bits <= payload:
                links[combination] = FeedbackLink(system, PlainAntennas(), codebook).to(device)
    if not links:
        return
    if validation is None:
        stand_in = replace(
            system, site_distance_m=None, downlink_hz=System.downlink_hz, uplink_hz=System.uplink_hz
        )
        pair = UrbanMacro(stand_in).sample(CHOICE_SAMPLES, 0, Split.VALIDATION, device)
        batches = [Air(stand_in).sound(pair)]
    else:
        batches = list(validation(CHOICE_SAMPLES))

    def score(combination: int) -> float:
        candidate = links[combination]
        scores = [sgcs(subband_layers(b.downlink, rank), candidate(b).estimate) for b in batches]
        return float(torch.cat(scores).mean())

    best = max(links, key=score)
    yield Method("antennas+rel16+none", links[best], f"param_combination={best}")
