"""What a real site keeps on disk, so that it can go on after its process is killed."""

from __future__ import annotations

import hmac
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from netsim.base.errors import InputError
from netsim.base.writing import write_durably
from netsim.deploy.frames import Life, Span
from netsim.deploy.identity import Identity
from netsim.deploy.roster import Terms, differences
from netsim.deploy.values import Malformed, Values
from netsim.layers.codecs import Codec
from netsim.protocols.privacy import ACCOUNT

NAME, LOCK = "site.checkpoint", ".lock"
FORMAT_VERSION = 2
SEAL_BYTES = 32
INTERVAL = 1.0  # seconds between saves, unless privacy is spent
SHARE = 0.05  # of the site's time, at most, goes on those saves


@dataclass
class Kept:
    terms: Terms
    run: str = field(default_factory=lambda: uuid.uuid4().hex)
    lives: int = 0  # that have begun the program
    elapsed: int = 0  # nanoseconds, in all of them
    storage: dict[Any, Any] = field(default_factory=dict)
    step: int = -1  # of the latest record
    recorded: dict[str, Any] = field(default_factory=dict)
    spans: list[Span] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    prior_used: set[str] = field(default_factory=set)
    alone: dict[str, Any] = field(default_factory=dict)  # the last record of learning alone
    confirmed: dict[tuple[str, str], int] = field(default_factory=dict)  # by neighbour and phase
    begun: dict[int, Life] = field(default_factory=dict)  # each neighbour's latest life that ran
    votes: dict[int, str] = field(default_factory=dict)
    finished: bool = False  # with the others, and with their model
    served: set[int] = field(default_factory=set)  # neighbours that are known to have finished


class SiteCheckpoint:
    """`kept` is read from `folder`, if an earlier life under the same `terms` left it there.

    With `afresh`, what is there stays until the first `save`.
    """

    def __init__(
        self,
        folder: Path,
        terms: Terms,
        identity: Identity,
        codec: Codec | None,
        afresh: bool = False,
    ) -> None:
        self.folder, self.afresh = folder, afresh
        self._path, self._identity, self._values = folder / NAME, identity, Values(2**50, codec)
        self.kept = self._read(terms) if self._path.exists() and not afresh else Kept(terms)
        # It is told what had been spent and what now is, after that is saved and before it is sent.
        self.on_spending: Callable[[float | None, float], None] = lambda before, now: None
        self._due, self._saved_spent = 0.0, self.spent

    @property
    def spent(self) -> float | None:
        """The mu squared of all the site's private sums, in any namespace; None if it made none."""
        places = self.kept.storage, *self.kept.storage.values()
        parts = [it[ACCOUNT]["spent"] for it in places if isinstance(it, dict) and ACCOUNT in it]
        return sum(parts) if parts else None

    def save_if_due(self, now: int) -> None:
        """Call it before each send: no noisy value may leave before its cost is on disk."""
        if time.monotonic() >= self._due or self.spent != self._saved_spent:
            self.kept.elapsed = now
            self.save()

    def save(self) -> None:
        began = time.monotonic()
        if self.afresh:
            (self.folder / "result.json").unlink(missing_ok=True)
            self.afresh = False
        content = self._values.encode((FORMAT_VERSION, vars(self.kept)))
        write_durably(self._path, self._identity.seal(content) + content)
        if (spent := self.spent) is not None and spent != self._saved_spent:
            self.on_spending(self._saved_spent, spent)
            self._saved_spent = spent
        self._due = began + max(INTERVAL, (time.monotonic() - began) / SHARE)

    def _read(self, terms: Terms) -> Kept:
        advice = "choose another --out, or pass --overwrite to start afresh"
        stored = self._path.read_bytes()
        seal, content = stored[:SEAL_BYTES], stored[SEAL_BYTES:]
        if not hmac.compare_digest(seal, self._identity.seal(content)):
            raise InputError(
                f"{self._path} is damaged, or was not written with this site's key by this "
                f"version of netsim, so it was not read; {advice}"
            )
        try:
            (version, plain), _ = self._values.decode(content)
        except Malformed as error:
            raise InputError(f"can't read {self._path}: {error}; {advice}") from None
        if version > FORMAT_VERSION:
            raise InputError(f"{self._path} is from a later netsim; {advice}")
        if differing := differences(terms, plain["terms"], "in it"):
            raise InputError(f"{self._path} is of another run: {differing}; {advice}")
        return Kept(**plain)


@contextmanager
def sole_user(folder: Path) -> Iterator[None]:
    """Two processes on one checkpoint would each spend the same privacy."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK).acquire(timeout=0.5)  # `is_in_use` holds it for a moment
    except Timeout:
        raise InputError(f"another `netsim site` is running in {folder}") from None
    with lock:
        yield


def is_in_use(folder: Path) -> bool:
    """Whether a `netsim site` is running there."""
    if not (folder / LOCK).exists():
        return False
    try:
        with FileLock(folder / LOCK).acquire(blocking=False):
            return False
    except Timeout:
        return True
