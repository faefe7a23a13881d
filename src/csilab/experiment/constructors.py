"""Calling the class or function that a `_target_` names, with a config's values."""

import ast
import functools
import inspect
import json
import textwrap
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from hydra.utils import get_object

from csilab.errors import InputError, refuse_unknown
from csilab.experiment.config import Config

T = TypeVar("T")


class Signature(NamedTuple):
    """The keywords that a constructor takes. `open` says that it takes any others too."""

    parameters: dict[str, inspect.Parameter]
    open: bool


def target(key: str, node: Config) -> Any:
    """The class or function that a group's `_target_` names."""
    name, reason = node.get("_target_"), ""
    try:
        if isinstance(name, str) and callable(found := get_object(name)):
            return found
    except (ImportError, ValueError) as error:
        reason = f": {error.__cause__}" if error.__cause__ else ""
    raise InputError(f"{key}._target_={name} is no class or function that can be imported{reason}")


@functools.cache
def signature(constructor: Callable[..., Any], inherit: bool = True) -> Signature:
    """Its own parameters and, where it passes `**kwargs` on to its base class, that one's."""
    if not inherit or not isinstance(constructor, type):
        return _own(constructor)[0]
    return _inherited([kind for kind in constructor.__mro__ if "__init__" in vars(kind)])


def _own(constructor: Callable[..., Any]) -> tuple[Signature, str | None]:
    """With the name of its `**kwargs`."""
    found = inspect.signature(constructor).parameters.values()
    named = {p.name: p for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    rest = next((p.name for p in found if p.kind is p.VAR_KEYWORD), None)
    return Signature(named, rest is not None), rest


def _inherited(owners: list[type]) -> Signature:
    """`owners` are the classes with an `__init__`, in the order in which `super` finds them."""
    (named, is_open), rest = _own(owners[0])
    if rest is None or len(owners) == 1:
        return Signature(named, is_open)
    nodes = _syntax(vars(owners[0])["__init__"])
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id == rest]
    inits = [
        n for n in nodes if isinstance(n, ast.Call) and getattr(n.func, "attr", "") == "__init__"
    ]
    calls = [call for call in inits if any(keyword.arg is None for keyword in call.keywords)]
    if nodes and not (calls and uses):
        # It keeps the keywords for itself or, if it never looks at them, drops them.
        return Signature(named, bool(uses))
    base, is_open = _inherited(owners[1:])
    # What the call already fills in, by place or by name, cannot be given again.
    placed = [a for c in calls[:1] for a in c.args if getattr(a, "id", "") != "self"]
    fixed = {*list(base)[: sum(not isinstance(each, ast.Starred) for each in placed)]}
    fixed |= {keyword.arg or "" for call in calls for keyword in call.keywords}
    inherited = {name: parameter for name, parameter in base.items() if name not in fixed}
    return Signature(inherited | named, is_open or len(uses) > len(calls))


def _syntax(function: Any) -> list[ast.AST]:
    with suppress(OSError, TypeError, SyntaxError):
        return list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))))
    return []


def construct(key: str, constructor: Callable[..., T], values: Config, /, **more: Any) -> T:
    """Call `constructor` with a group's values, and refuse a key that it does not have."""
    _check_keys(key, constructor, values)
    for name, parameter in inspect.signature(constructor).parameters.items():
        starred = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.default is parameter.empty and not starred and name not in values | more:
            raise InputError(f"{key}.{name} is not set, and has no default")
    return constructor(**values, **more)


def build(key: str, node: Any) -> Any:
    """A value of a config, with each `_target_` in it built, from the innermost out.

    As in Hydra, `_args_` lists positional arguments, and `_partial_` leaves the call for later.
    """
    if isinstance(node, list):
        return [build(f"{key}.{place}", each) for place, each in enumerate(node)]
    if not isinstance(node, dict):
        return node
    values = {name: build(f"{key}.{name}", each) for name, each in node.items()}
    if "_target_" not in node:
        return values
    constructor, later, arguments = target(key, node), node.get("_partial_"), values.get("_args_")
    for name in ("_target_", "_partial_", "_args_", "_inherit_"):
        values.pop(name, None)
    if not later and not arguments:
        return construct(key, constructor, values)
    _check_keys(key, constructor, values)
    call = functools.partial(constructor, *arguments or (), **values)
    return call if later else call()


def _check_keys(key: str, constructor: Callable[..., Any], values: Any) -> None:
    if not isinstance(values, dict):
        raise InputError(f"{key}={values} must be a group of keys")
    parameters, is_open = signature(constructor)
    for name, value in values.items():
        if name not in parameters and not is_open:
            refuse_unknown(f"{key}.{name}", value, parameters)
        default = parameters[name].default if name in parameters else None
        if isinstance(default, tuple) and not _nested_like(value, default):
            example = json.dumps(default, default=str).replace('"', "").replace(" ", "")
            raise InputError(f"{key}.{name}={value} must be a list such as {example}")


def _nested_like(value: Any, example: Any) -> bool:
    if not isinstance(example, tuple) or not example:
        return True
    return isinstance(value, list | tuple) and all(_nested_like(v, example[0]) for v in value)
