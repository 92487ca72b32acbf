"""The task behind a stored result, which draws figures of its own."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from pathlib import Path

from netsim.base.plugins import _import_file, address
from netsim.experiment.interfaces import Task


def find_task(name: str) -> type[Task]:
    """The class that `Result.task` names. One that is loaded may be a notebook's, with no file."""
    if loaded := [task for task in _family(Task) if _named(task, name)]:
        return loaded[-1]
    where, _, member = name.rpartition(":")
    if where.endswith(".py"):
        return getattr(_import_file(Path(where), Path(where).read_bytes()), member)
    return getattr(importlib.import_module(where), member)


def _family(task: type[Task]) -> Iterator[type[Task]]:
    yield task
    for child in task.__subclasses__():
        yield from _family(child)


def _named(task: type[Task], name: str) -> bool:
    return name.endswith(f":{task.__name__}") and address(task) == name
