"""Tasks by name. A stored result names its task, which draws figures of its own."""

from __future__ import annotations

from netsim.base.errors import InputError
from netsim.base.plugins import address, find_stored, import_class, registered
from netsim.experiment.interfaces import Task


def name_of(task: type[Task]) -> str:
    """Its name among the entry points of `netsim.tasks`, or else `module:Name`."""
    names = (name for name, point in registered("tasks").items() if point.value == address(task))
    return next(names, address(task))


def find_task(name: str) -> type[Task]:
    """The class that `Result.task` names, if it is installed or already imported."""
    return Task if name == address(Task) else find_stored(Task, "tasks", name)


def import_task(name: str) -> None:
    """Make `find_task` find it, by running the code that `name` points to."""
    try:
        find_task(name)
    except InputError:
        import_class(Task, name)
