"""Blocks chosen by `kind`: built in, installed through an entry point, or in a user's own file."""

from __future__ import annotations

import functools
import importlib
import importlib.metadata
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Self, TypeVar

from pydantic import ModelWrapValidatorHandler, model_validator

from netsim.base import seeds
from netsim.base.config import FOLDER, Config
from netsim.base.errors import InputError, suggest
from netsim.base.migrations import current_name

T = TypeVar("T")
P = TypeVar("P", bound="Plugin")
FILE_MODULE_PREFIX = "netsim_file_"
_DISTRUST = ContextVar("distrust", default="")  # why the block being parsed may import nothing
_STORED = (
    "opening a result runs no code that it names; if you trust that code, import it first, or "
    "pass --trust"
)


class Fields(dict[str, Any]):
    """A plug-in's settings, taken from an instance so that some can be changed.

    Its class goes with them, since a notebook's or a function's can't be found again by name.
    """

    def __init__(self, plugin: Plugin) -> None:
        super().__init__({name: getattr(plugin, name) for name in plugin.model_fields_set})
        self["kind"] = self.kind = plugin.kind
        self.member = type(plugin)


class Plugin(Config):
    """A settings block whose `kind` picks its class.

    The class that sets `family` heads one: validating against it finds the right subclass, among
    netsim's own, the entry points of the group `netsim.<family>`, and `module:Name`.
    """

    family: ClassVar[str]
    default_kind: ClassVar[str | None] = None

    kind: str = ""

    @model_validator(mode="wrap")
    @classmethod
    def _validate_by_kind(cls, block: Any, validate: ModelWrapValidatorHandler[Any]) -> Any:
        if "family" not in vars(cls):
            if isinstance(block, dict) and not cls.model_fields["kind"].default:
                block = {"kind": address(cls), **block}
            return validate(block)
        if isinstance(block, cls):
            return block
        if isinstance(block, Fields) and block.get("kind") == block.kind:
            return block.member.model_validate(dict(block))
        if isinstance(block, str):
            block = {"kind": block}
        if not isinstance(block, dict):
            raise InputError(f"should be a block with a `kind`, not {block!r:.60}")
        kind = block.get("kind", cls.default_kind)
        if not isinstance(kind, str):
            problem = "this key is required" if kind is None else f"{kind!r} is not a name"
            raise InputError(f"{problem}; {suggest('', kinds(cls))}", "kind")
        chosen, kind = find_kind(cls, kind)
        return chosen.model_validate({**block, "kind": kind})

    @classmethod
    def parse_stored(cls, block: Any, trust: bool = False) -> Self:
        """As `parse`, for a block of a stored result. Only with `trust` is its code imported."""
        with distrusting("" if trust else _STORED):
            return cls.parse(block)


@contextmanager
def distrusting(reason: str) -> Iterator[None]:
    """Given a reason, a `kind` that would import code is refused with it."""
    token = _DISTRUST.set(reason)
    try:
        yield
    finally:
        _DISTRUST.reset(token)


def kinds(head: type[P]) -> dict[str, Callable[[], type[P]]]:
    """Every named kind of a family, each with a function that loads its class."""
    found = {name: it.load for name, it in registered(head.family).items()}
    return dict(sorted((found | _built_in(head)).items()))


def _built_in(head: type[P]) -> dict[str, Callable[[], type[P]]]:
    return {
        name: functools.partial(lambda member: member, member)
        for member in descendants(head)
        if member.__module__.startswith("netsim.") and (name := member.model_fields["kind"].default)
    }


def registered(family: str) -> dict[str, importlib.metadata.EntryPoint]:
    """A family's entry points, by name."""
    return {point.name: point for point in _entry_points().select(group=f"netsim.{family}")}


@functools.cache
def _entry_points() -> Any:
    return importlib.metadata.entry_points()


def descendants(head: type[T]) -> Iterator[type[T]]:
    for child in head.__subclasses__():
        yield child
        yield from descendants(child)


def address(member: type) -> str:
    """The `kind` that finds this class."""
    module = member.__module__
    from_file = module.startswith(FILE_MODULE_PREFIX)
    return f"{inspect.getfile(member) if from_file else module}:{member.__name__}"


def find_kind(head: type[P], kind: str) -> tuple[type[P], str]:
    """The class that `kind` names, and a spelling of `kind` that finds it from any folder."""
    if ":" not in (name := current_name(kind)):
        load = _built_in(head).get(name) or kinds(head).get(name)
        if load is None:
            raise InputError(f"unknown kind {kind!r}; {suggest(kind, kinds(head))}", "kind")
        return load(), kind
    if _DISTRUST.get():
        return find_stored(head, head.family, kind), kind
    return import_class(head, kind)


def find_stored(head: type[T], family: str, name: str) -> type[T]:
    """The class that a stored file names. The file may be a stranger's, so it imports nothing.

    An installed plug-in is found, and so is a class that this process has already defined.
    """
    if point := registered(family).get(current_name(name)):
        return point.load()
    member = name.rpartition(":")[2]
    if defined := [it for it in descendants(head) if it.__name__ == member and address(it) == name]:
        return defined[-1]
    raise InputError(f"{name} is not an installed plug-in, and {_DISTRUST.get() or _STORED}")


def import_class(head: type[T], kind: str) -> tuple[type[T], str]:
    """Import `module:Name` or `file.py:Name`. Also gives a spelling that works from any folder."""
    where, _, name = kind.rpartition(":")
    path = FOLDER.get() / (where if where.endswith(".py") else f"{where}.py")
    try:
        if path.is_file():
            module = import_file(path.resolve(), path.read_bytes())
            kind = f"{path.resolve()}:{name}"
        elif where.endswith(".py") or not importlib.util.find_spec(where.split(".")[0]):
            raise InputError(f"there is no file {path}, and no module {where!r}", "kind")
        else:
            module = importlib.import_module(where)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"importing {where} raised {error!r}", "kind") from error
    members = {
        label: member
        for label, member in vars(module).items()
        if isinstance(member, type) and issubclass(member, head) and member is not head
    }
    if name not in members:
        hint = f"; {suggest(name, members)}" if members else ""
        raise InputError(f"{where} has no subclass of {head.__name__} named {name!r}{hint}", "kind")
    return members[name], kind


@functools.cache
def import_file(path: Path, source: bytes) -> ModuleType:
    """Import once for each content, under a private name: two folders may each hold a model.py."""
    name = f"{FILE_MODULE_PREFIX}{seeds.key(path, source):x}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    sys.path.insert(0, str(path.parent))  # so that it can import the files beside it
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    finally:
        sys.path.remove(str(path.parent))
    return module
