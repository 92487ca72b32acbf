"""`Site`: all that an algorithm can see and do."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Container, Hashable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from netsim.base.log import event_logger
from netsim.base.units import SECOND, nanoseconds
from netsim.site.channel import Channel
from netsim.site.payload import given_size
from netsim.site.port import PHASE, Message, Port, View
from netsim.site.secrets import Secrets
from netsim.site.steps import Step, as_step


class Site(Channel):
    """All that an algorithm can see and do at one site. A restart gets a new `Site`.

    Attributes:
        id: Its node in the graph.
        index: Its number, from 0.
        n_sites: How many sites there are.
        data: Its own data.
        storage: A dict that survives a crash.
        memory: A dict that a crash loses, and that `checkpoint` saves for `--resume`.
        incarnation: How often it has restarted.
        prior: Facts about the whole network that it may assume: a `Prior`.
    """

    def __init__(self, port: Port, data: Any) -> None:
        view = port.view
        self.port = port
        self.data = data
        self.storage, self.memory = port.storage, port.memory
        self.id, self.index, self.n_sites = view.id, view.index, view.n_sites
        self._view = view
        self.incarnation = view.incarnation
        self.prior = view.prior
        self._reachable: Container[Hashable] = ()  # found when first needed

    @property
    def now(self) -> float:
        """Virtual time, in seconds."""
        return self.port.now() / SECOND

    @property
    def neighbors(self) -> tuple[Hashable, ...]:
        """The sites that it sends to.

        If sites move, these are the ones in range now. On a schedule they are those of its latest
        round, once it has made one.
        """
        return self._current().neighbors

    @property
    def in_neighbors(self) -> tuple[Hashable, ...]:
        """The sites that it hears. They differ from `neighbors` only on a directed graph."""
        return self._current().in_neighbors

    def next_neighbors(
        self, *, step: Step | int | None = None, name: Hashable = None
    ) -> tuple[Hashable, ...]:
        """The sites that it will send to in its next round, if that has this `step` and `name`."""
        if not self._view.schedule:
            return self.neighbors
        turn = self.port.turns.next(None if step is None else as_step(step), name, 1)
        return self._view.in_turn(turn).neighbors

    @cached_property
    def weights(self) -> Mapping[Hashable, float]:
        """Its row of the weight matrix: for itself, and each site that it hears.

        On a graph that changes, the row keeps up with `in_neighbors`, and other sites have 0.
        """
        view = self._view
        return _ChangingRow(view, self._current) if view.present or view.schedule else _row(view)

    def _current(self) -> View:
        view = self._view
        if view.schedule and (turn := self.port.turns.latest) is not None:
            return view.in_turn(turn)
        return view.now()

    @cached_property
    def rng(self) -> np.random.Generator:
        """Its own random generator. After a restart it gives other numbers."""
        return self.port.rng

    @property
    def secrets(self) -> Secrets:
        """Cryptographic `random` bytes, `sign` and `verify`. Use it, not `rng`, for secrets."""
        return self.port.secrets

    @cached_property
    def shared_rng(self) -> np.random.Generator:
        """A generator that gives every site the same draws."""
        return self.memory.setdefault("netsim.shared_rng", self.shared_stream())

    def shared_stream(self, *names: object) -> np.random.Generator:
        """Shared draws by name, which a site that skipped earlier ones can still reproduce."""
        return self.port.shared_stream(*names)

    @cached_property
    def log(self) -> Any:
        """A structlog logger whose events carry the site and the virtual time."""
        return event_logger(lambda: self.now, site=self.id)

    def send(
        self, peer: Hashable, payload: Any, tag: Hashable = None, *, size: int | None = None
    ) -> None:
        """Send a copy of `payload` to a neighbour. With `size`, it goes as it is, uncompressed."""
        if peer not in self._reachable:
            peers = self._view.neighbors
            self._reachable = frozenset(peers) if isinstance(peers, tuple) else peers
            if peer not in self._reachable:
                problem = f"has no link to {peer!r}, only to {self.neighbors}"
                raise ValueError(f"site {self.id!r} {problem}")
        self.port.post(peer, payload, tag, size if size is None else given_size(size))

    def broadcast(self, payload: Any, tag: Hashable = None, *, size: int | None = None) -> None:
        """Send to every neighbour: one message for each."""
        self.port.post(None, payload, tag, given_size(size))

    async def recv(self, tag: Hashable = None, timeout: float | None = None) -> Message:
        """The earliest unread message with this tag, or with any.

        After `timeout` seconds it raises `TimeoutError`, and loses nothing. It never returns the
        messages of rounds, nor unasked those of protocols, whose tags start with "netsim.".
        """
        port = self.port
        if message := port.take(tag):
            return message
        deadline = None if timeout in (None, math.inf) else port.now() + nanoseconds(timeout or 0)
        if message := await port.next_message(tag, deadline):
            return message
        raise TimeoutError(f"site {self.id!r} got no message within {timeout} s")

    def poll(self, tag: Hashable = None) -> list[Message]:
        """Every unread message with this tag, or with any, without waiting."""
        return self.port.take_all(tag)

    async def compute(self, flops: float | None = None, *, seconds: float | None = None) -> None:
        """Spend modelled time on work. A site's tasks share one processor, in turn."""
        if (flops is None) == (seconds is None) or not 0 <= (flops or seconds or 0) < math.inf:
            raise ValueError("give either flops or seconds, finite and not negative")
        await self.port.compute(flops or 0, seconds or 0)

    def record(self, step: int, **values: Any) -> None:
        """Show these values, as they are now, to the task that scores the run.

        `step` is the iteration, from 0. Nothing is sent, and nothing comes back.
        """
        self.port.record(operator.index(step), values)

    def checkpoint(self) -> None:
        """Say that an iteration is recorded, and that all its results are in `site.memory`.

        A run that is resumed with `--resume` starts the program again with that dict as it was.
        """
        self.port.checkpoint()

    def crash(self) -> NoReturn:
        """Stop for good, as an empty battery would make it. The other sites go on."""
        self.port.crash()

    def warn(self, message: str) -> None:
        """Put a warning in the result, once however many sites give it."""
        self.port.warn(message)

    def phase(self, name: str) -> AbstractContextManager[None]:
        """Count what this task sends in the block under `name`."""
        return _Phase(str(name))

    def pack(self, payload: Any, stream: Hashable = None) -> Any:
        """A copy of `payload` as it would be sent, to send again without compressing it again."""
        return self.port.pack(payload, ("pack", stream))

    def __repr__(self) -> str:
        return f"<Site {self.id!r}>"


class _Phase:
    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        self._outer = PHASE.get()
        PHASE.set(self._name)

    def __exit__(self, *_: object) -> None:
        PHASE.set(self._outer)


def _row(view: View) -> dict[Hashable, float]:
    heard = zip(view.in_neighbors, view.in_weights.tolist(), strict=True)
    return {view.id: view.own_weight, **dict(heard)}


class _ChangingRow(Mapping[Hashable, float]):
    """It is looked up afresh each time, since a program may keep it from before a round."""

    def __init__(self, whole: View, current: Callable[[], View]) -> None:
        self._zeros, self._current = dict.fromkeys(_row(whole), 0.0), current

    def __getitem__(self, site: Hashable) -> float:
        return _row(self._current()).get(site, self._zeros[site])

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._zeros)

    def __len__(self) -> int:
        return len(self._zeros)

    def __repr__(self) -> str:
        return repr(dict(self))
