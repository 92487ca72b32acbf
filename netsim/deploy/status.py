"""What a real site shows of itself in its folder, for `netsim status`."""

from __future__ import annotations

from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from netsim.base.errors import InputError
from netsim.base.writing import write_durably
from netsim.deploy.checkpoint import is_in_use
from netsim.deploy.link import Link
from netsim.deploy.neighbours import Neighbours

NAME = "status.json"


class Status(BaseModel):
    site: str
    method: str
    account: Path
    iterations: int | None = None
    done: int = 0
    state: Literal["running", "waiting", "finished", "stopped", "failed"] = "running"
    reason: str = ""  # what it waits for, or why it ended
    neighbours: dict[str, str] = {}
    changed: datetime | None = None


class StatusFile:
    """It is rewritten only when something has changed."""

    def __init__(self, folder: Path, status: Status) -> None:
        self._path, self._status = folder / NAME, status

    def follow(self, neighbours: Neighbours, done: int, finished: bool) -> None:
        self._change(
            done=done,
            state="finished" if finished else "waiting" if neighbours.waiting else "running",
            reason=neighbours.waiting,
            neighbours={str(name): _condition(link) for name, link in neighbours.links.items()},
        )

    def end(self, reason: str, failed: bool) -> None:
        """A site that got no further than a refusal leaves its folder as it was."""
        if self._status.changed:
            self._change(state="failed" if failed else "stopped", reason=reason)

    def _change(self, **fields: object) -> None:
        if (status := self._status.model_copy(update=fields)) != self._status:
            self._status = status.model_copy(update={"changed": datetime.now(UTC)})
            write_durably(self._path, self._status.model_dump_json(indent=1).encode())


def read_status(folder: Path) -> Status:
    """As it stands now, even if the site was killed."""
    try:
        status = Status.model_validate_json((folder / NAME).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        raise InputError(f"{folder} is not the --out folder of a site that has connected") from None
    if not is_in_use(folder):
        status.neighbours = {}
        if status.state in ("running", "waiting"):
            status.state, status.reason = "stopped", "its process was killed"
    return status


def _condition(link: Link) -> str:
    if link.finished:
        return "ended"
    if link.connection:
        return "connected"
    cause = link.objection or link.trouble
    return ("left behind" if link.given_up else "away") + f": {cause}" * bool(cause)
