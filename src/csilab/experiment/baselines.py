"""The `baselines` group: the methods that stand beside the configured link in every table."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from omegaconf import OmegaConf

from csilab.errors import InputError, check_choice, check_integer
from csilab.evaluation.choice import Method
from csilab.experiment.build import build_conditions, build_link, method_name, reads
from csilab.experiment.config import Config, flattened, option, under, updated
from csilab.experiment.constructors import construct
from csilab.link import ROLES, FeedbackLink

LINK = "link"
NO_UPLINK = "these channels have no uplink"


@dataclass(frozen=True)
class Entry:
    """One entry of the group. conf/baselines/standard.yaml explains each key."""

    selector: str = LINK
    codebook: str | None = None
    reconstructor: str = "none"
    run: str | None = None
    name: str | None = None
    set: Config = field(default_factory=dict)
    like: tuple[str, ...] = ("codebook.rank",)
    best_of: Config = field(default_factory=dict)
    within_payload: bool = False
    beside: str | None = None
    follows: str | None = None
    fit_samples: int | None = None
    other_search: bool = False
    mean_error: bool = False

    def check(self, key: str) -> None:
        for name in ("within_payload", "other_search", "mean_error"):
            check_choice(f"{key}.{name}", getattr(self, name), (True, False))
        if self.fit_samples is not None:
            check_integer(f"{key}.fit_samples", self.fit_samples)
        for name in ("set", "best_of"):
            if not isinstance(getattr(self, name), dict):
                raise InputError(f"{key}.{name} must be a group of keys")


class Candidate(NamedTuple):
    """One setting of a baseline, with the config that builds it."""

    config: Config
    method: Method


class Baseline(NamedTuple):
    """A baseline that applies. `own` names the parts that it does not share with the link."""

    candidates: list[Candidate]
    own: list[str]
    entry: Entry

    def learners(self) -> list[str]:
        """Its own parts that must be fitted."""
        parts = self.candidates[0].method.link.parts
        return [role for role in self.own if parts[role].learns]

    def reads(self) -> set[str]:
        """The keys outside the parts' groups that it is built from."""
        config, link = self.candidates[0].config, self.candidates[0].method.link
        ports = {"ports.count"} if link.selector.beamformed else set()
        return ports | {key for role in self.own for key in reads(config, role)}


Built = tuple[Config, FeedbackLink, str | None]
"""One setting of a baseline: its config, its link and its note."""

RunLoader = Callable[[str, str, Config], tuple[Config, FeedbackLink]]


def plan_baselines(
    config: Config, link: FeedbackLink, has_uplink: bool, load: RunLoader
) -> tuple[dict[str, Baseline], dict[str, str]]:
    """Each baseline that applies, and for each one that cannot, the reason.

    A baseline whose row would repeat another's, or that belongs beside other links, is in neither.
    """
    baselines, reasons, taken = {}, {}, {method_name(config)}
    hard = build_conditions(config).ue_searches
    other = next((s for s in link.codebook.searches if hard and s != link.codebook.search), None)
    for key, entry in _entries(config, link):
        if entry.other_search and other is None:
            continue
        try:
            trained = None if entry.run is None else load(f"baselines.{key}.run", entry.run, config)
            base, own = (trained[0], []) if trained else _configured(config, link, entry)
            method = method_name(base) + f" ({other})" * entry.other_search
            distinct = trained or entry.name or (hard and entry.within_payload)
            if entry.set or (method in taken and distinct):
                method = f"{method} ({key})"
            if method in taken:
                continue
            taken.add(method)
            if (
                entry.codebook is None
                and "selector" in own
                and not (link.selector.beamformed or has_uplink)
            ):
                raise InputError(NO_UPLINK)
            found = (
                [(base, trained[1], f"run={entry.run}")]
                if trained
                else _built(base, own, link, entry)
            )
            if entry.other_search:
                found = [(c, _with_search(each, other), note) for c, each, note in found]
            elif hard and "codebook.search" not in dict(
                [*flattened(entry.set), *flattened(entry.best_of)]
            ):
                found = [variant for each in found for variant in _each_search(*each)]
            name = None if entry.name is None else str(entry.name)
            candidates = [Candidate(c, Method(method, each, note, name)) for c, each, note in found]
            baselines[key] = _checked(Baseline(candidates, own, entry), link, has_uplink)
        except InputError as error:
            reasons[key] = str(error)
    return baselines, reasons


def _entries(config: Config, link: FeedbackLink) -> Iterator[tuple[str, Entry]]:
    """The entries that are not dropped, and that belong beside this link."""
    kinds = [kind.__name__ for part in link.parts.values() for kind in type(part).__mro__]
    for key, values in config["baselines"].items():
        if values is None:
            continue
        entry = construct(f"baselines.{key}", Entry, values)
        entry.check(f"baselines.{key}")
        if entry.run is not None and values.keys() - {"run", "name"}:
            raise InputError(f"baselines.{key} names a run, so it takes no other key than name")
        dropped = entry.follows and config["baselines"].get(entry.follows) is None
        if not dropped and entry.beside in (None, *kinds):
            yield key, entry


def _with_search(link: FeedbackLink, search: str | None) -> FeedbackLink:
    if search is None or search not in link.codebook.searches:
        raise InputError(f"its codebook has no search {search}")
    return link.searching(search)


def _each_search(config: Config, link: FeedbackLink, note: str | None) -> list[Built]:
    """Behind beamformed ports, the link with each search that a real UE may have."""
    if not (link.selector.beamformed and link.codebook.searches):
        return [(config, link, note)]
    return [
        (config, link.searching(search), ", ".join(filter(None, [note, f"search={search}"])))
        for search in link.codebook.searches
    ]


def _configured(config: Config, link: FeedbackLink, entry: Entry) -> tuple[Config, list[str]]:
    """The link's config with the entry's options, and the roles of those options."""
    choices: dict[str, Any] = {role: getattr(entry, role) for role in ROLES}
    if entry.codebook is None:
        # A trained codebook knows only the link's own ports.
        portable = link.selector.beamformed and not link.codebook.learns
        choices["codebook"] = LINK if portable or entry.selector == LINK else "type2"
    own = [role for role in ROLES if choices[role] != LINK]
    base = config | {role: _option(config, role, choices[role]) for role in own}
    base["choices"] = config["choices"] | {role: choices[role] for role in own}
    return base | ({"alternatives": []} if own else {}), own


def _built(base: Config, own: list[str], link: FeedbackLink, entry: Entry) -> list[Built]:
    """Each setting of `best_of` that can be built, with its config and its note."""
    kept, changes = {role: link.parts[role] for role in ROLES if role not in own}, {}
    for key in entry.like:
        role, _, name = str(key).partition(".")
        if key not in Entry.like and not (role in own and name in base[role]):
            raise InputError(f"like={key} is no key of its own parts")
        if role in own and name in base[role]:
            holders = [module for module in link.parts[role].modules() if hasattr(module, name)]
            changes[key] = getattr(holders[0], name) if holders else base[role][name]
    changes |= dict(flattened(entry.set))
    grid = dict(flattened(entry.best_of))
    allowed = [
        *own,
        "ports.count",
        *(k for role in own for k in reads(base, role) if k != "system"),
    ]
    for key in (*changes, *grid):
        if not under(key, allowed) or (key in grid and not isinstance(grid[key], list)):
            raise InputError(
                f"{key} must be a key of its own parts or one that they take, and a list in best_of"
            )
    candidates, errors = [], []
    for values in itertools.product(*grid.values()):
        tried = dict(zip(grid, values, strict=True))
        note = ", ".join(f"{key.rpartition('.')[2]}={value}" for key, value in tried.items())
        each = updated(base, changes | tried)
        try:
            candidates.append(
                (each, build_link(each, kept) if own or changes or grid else link, note or None)
            )
        except InputError as error:
            errors.append(error)
    if not candidates:
        raise errors[0] if errors else InputError("best_of lists no value")
    return candidates


def _option(config: Config, role: str, name: str) -> Any:
    values = option(role, name)
    if "${" not in str(values):
        return values
    return OmegaConf.to_container(OmegaConf.create(config | {role: values})[role], resolve=True)


def _checked(baseline: Baseline, link: FeedbackLink, has_uplink: bool) -> Baseline:
    own = baseline.candidates[0].method.link
    if own.needs_uplink and not has_uplink:
        raise InputError(NO_UPLINK)
    if own.codebook.rank != link.codebook.rank:
        raise InputError(f"its rank is {own.codebook.rank}, and the link's {link.codebook.rank}")
    if any(own.parts[role].implements("loss") for role in baseline.own):
        raise InputError("a network must be trained first: name its folder in the baseline's run")
    if baseline.learners() and len({id(each.config) for each in baseline.candidates}) > 1:
        raise InputError("best_of serves only parts that learn nothing")
    return baseline
