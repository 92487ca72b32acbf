"""What `list` prints and the manual's reference shows, taken from the classes themselves."""

from __future__ import annotations

import functools
import inspect
import itertools
import json
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, PlainSerializer
from pydantic.fields import FieldInfo

from netsim.base.config import Config
from netsim.base.errors import InputError, suggest
from netsim.base.plugins import Plugin, find_kind, kinds
from netsim.experiment.interfaces import Algorithm, DataSource
from netsim.experiment.result import Result
from netsim.experiment.scenario import Scenario
from netsim.graphs.kinds import GraphKind
from netsim.network.attacks import Attack
from netsim.network.delays import Distribution
from netsim.network.faults import Fault
from netsim.network.links import LinkModel
from netsim.network.uneven import Spread
from netsim.protocols import Codec, Consensus

WIDTH = 100
FAMILIES: dict[type[Plugin], str] = {  # with the key that takes one
    GraphKind: "topology",
    DataSource: "data",
    Algorithm: "algorithm",
    Consensus: "algorithm.consensus",
    Codec: "algorithm.compression",
    Distribution: "links.latency",
    Spread: "links.uplink",
    LinkModel: "links.model",
    Fault: "faults",
    Attack: "faults.N.attack",
}
BLOCKS: dict[str, Any] = {  # those of a scenario that have no kinds
    key: block
    for key, info in Scenario.model_fields.items()
    for block in (info.annotation, *get_args(info.annotation))
    if inspect.isclass(block) and Config in block.__mro__ and Plugin not in block.__mro__
}


def installed(head: type[Plugin]) -> tuple[dict[str, type[Plugin]], dict[str, Exception]]:
    """A family's classes by name, and those that fail to load, which must not hide the rest."""
    members, broken = {}, {}
    for name, load in kinds(head).items():
        try:
            members[name] = load()
        except Exception as error:
            broken[name] = error
    return members, broken


@functools.cache
def families() -> dict[type[Plugin], str]:
    """netsim's own, and any others that the keys of installed algorithms take."""
    found = dict(FAMILIES)
    for member in installed(Algorithm)[0].values():
        for key, info in member.model_fields.items():
            if Plugin in getattr(head := info.annotation, "__bases__", ()):
                found.setdefault(head, f"algorithm.{key}")  # type: ignore[arg-type]
    return found


def describe(name: str | None) -> list[str]:
    """Sections on everything, or on one family, block or kind."""
    if name and ":" in name:
        return _in_full(name, find_kind(Plugin, name)[0])
    if name in (wholes := {"scenario": Scenario, "result": Result, **BLOCKS}):
        return _in_full(name, wholes[name], parts=name != "scenario")
    sections = [
        section
        for head, key in families().items()
        if name in (None, head.family, key.rpartition(".")[2])
        for section in _family(head, key)
    ]
    sections += [_kind(k, b, b.model_fields) for k, b in BLOCKS.items() if name is None]
    sections = sections or [
        section
        for head, key in families().items()
        if name in kinds(head)
        for section in _in_full(f"{key}: {name}", kinds(head)[name or ""]())
    ]
    if not sections:
        known = [head.family for head in families()] + [*wholes, "scenarios"]
        known += [kind for head in families() for kind in kinds(head)]
        raise InputError(f"there is no family or kind {name!r}; {suggest(name, known)}")
    return sections


def describe_scenarios(scenarios: Mapping[str, Path]) -> str:
    rows = []
    for name, path in scenarios.items():
        lines = path.read_text(encoding="utf-8").splitlines()
        opening = itertools.takewhile(lambda line: line.startswith("# "), lines)
        rows.append((name, " ".join(line[2:] for line in opening)))
    return "\n".join(["SCENARIOS, which `netsim init` copies", *_columns(rows)])


def _family(head: type[Plugin], key: str) -> Iterator[str]:
    members, broken = installed(head)
    if not (members or broken):
        return
    yield "\n".join([f"{head.family.upper()}, for `{key}`", *_parameters(head.model_fields)])
    for name, member in members.items():
        own = {
            field: info
            for field, info in member.model_fields.items()
            if field not in head.model_fields or info.is_required()
        }
        yield _kind(name, member, own)
    for name, error in broken.items():
        yield f"{name}: can't be loaded: {error!r}"


def _in_full(name: str, model: type[BaseModel], parts: bool = True) -> list[str]:
    """All that is said of a block, and of the blocks inside it."""
    inner = {f"{name}.{key}": part for key, part in nested(model).items() if parts}
    return [_kind(n, it, it.model_fields, whole=True) for n, it in ({name: model} | inner).items()]


def nested(*models: type[BaseModel]) -> dict[str, type[BaseModel]]:
    """The blocks without kinds inside these, each by the first key that takes it."""
    keys: dict[type[BaseModel], str] = {}

    def visit(annotation: Any, key: str) -> None:
        if BaseModel not in getattr(annotation, "__mro__", ()):
            for argument in get_args(annotation):
                visit(argument, key)
        elif annotation not in keys and Plugin not in annotation.__mro__:
            keys[annotation] = key
            for name, info in annotation.model_fields.items():
                visit(info.annotation, f"{key}.{name}")

    for model in models:
        for name, info in model.model_fields.items():
            visit(info.annotation, name)
    return {key: block for block, key in keys.items()}


def prose(model: type) -> str:
    """Its docstring, less what is only for those who subclass it."""
    return inspect.cleandoc(model.__doc__ or "").partition("\n\nAttributes:")[0]


def _kind(
    name: str, model: type[BaseModel], fields: Mapping[str, FieldInfo], whole: bool = False
) -> str:
    text = prose(model) if whole else prose(model).partition("\n\n")[0]
    heading = textwrap.wrap(" ".join([f"{name}:", *text.split()]), WIDTH, subsequent_indent="    ")
    return "\n".join([*heading, *_parameters(fields)])


def _parameters(fields: Mapping[str, FieldInfo]) -> Iterator[str]:
    for name, info in in_order(fields):
        default = default_of(info)
        note = " (required)" if info.is_required() else default and f" = {default}"
        yield from _columns([(name + note, meaning_of(info))])


def in_order(fields: Mapping[str, FieldInfo]) -> list[tuple[str, FieldInfo]]:
    """Required ones first. A `kind` is left out, unless it has something to say."""
    shown = [(name, info) for name, info in fields.items() if name != "kind" or info.description]
    return sorted(shown, key=lambda item: not item[1].is_required())


def default_of(info: FieldInfo) -> str:
    """As a scenario would give it; empty if there is none to speak of."""
    value: Any = None if info.is_required() else info.get_default(call_default_factory=True)
    if value in (None, (), [], {}):
        return ""
    for write in info.metadata:
        if isinstance(write, PlainSerializer):
            value = write.func(value)  # type: ignore[call-arg]
    if isinstance(value, BaseModel):
        value = getattr(value, "kind", None) or value.model_dump(mode="json", exclude_unset=True)
    plain = isinstance(value, str) and value[:1].isalnum()
    return value if plain else "" if value == {} else json.dumps(value, default=str)


def meaning_of(info: FieldInfo) -> str:
    forms = (info.annotation, *get_args(info.annotation))
    choices = [str(c) for form in forms if get_origin(form) is Literal for c in get_args(form)]
    listed = f"[{' | '.join(c if c[:1].isalnum() else repr(c) for c in choices)}]"
    return " ".join(filter(None, [info.description, listed if choices else ""]))


def _columns(rows: Iterable[tuple[str, str]]) -> Iterator[str]:
    indent = " " * 32
    for left, right in rows:
        lines = textwrap.wrap(right, WIDTH - len(indent))
        if lines and len(left) + 4 <= len(indent):
            yield f"  {left}".ljust(len(indent)) + lines.pop(0)
        else:
            yield f"  {left}"
        yield from (indent + line for line in lines)
