"""The seam under `Site`. The emulator is one port, and a layer is a port that wraps another."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple, NoReturn

import numpy as np

from netsim.base import seeds
from netsim.graphs.overlay import Others, Overlay
from netsim.graphs.topology import Schedule, Topology
from netsim.network.prior import Prior
from netsim.site.averaging import averaged
from netsim.site.heard import Heard
from netsim.site.payload import copied
from netsim.site.recursion import Recursion, Repetition
from netsim.site.secrets import Secrets
from netsim.site.steps import Step, Steps
from netsim.site.turns import Turns

PHASE: ContextVar[str] = ContextVar("phase", default="main")  # of what the running task sends
Reader = Callable[[Hashable, Any], None]  # is given a sender and a payload


class Message(NamedTuple):
    """What `Site.recv` returns.

    Attributes:
        sender: The id of the neighbour that sent it.
        tag: The label that it was sent with.
        payload: A copy of what was sent.
        sent_at: When it was sent, in seconds.
    """

    sender: Hashable
    tag: Hashable
    payload: Any
    sent_at: float


class Round(NamedTuple):
    """Round `number`, of the `total` that one call makes."""

    call: str  # mix, gather or exchange
    step: Step
    name: Hashable = None  # of the variable that is sent
    number: int = 0
    total: int = 1
    turn: int = 0  # of the call's first round, on a schedule


class Quantizing(NamedTuple):
    """All that a port needs to do the work of the codec `quantized` by itself, for one `mix`."""

    bits: int
    lifts: np.ndarray  # by round: the draws that are added in rounding
    series: Any  # its `owed` is what earlier rounds lost; None without error feedback


class Encoding(NamedTuple):
    """A layer as a plain map of arrays, which a port can apply without waking the site."""

    encode: Callable[[np.ndarray, int], Any]  # given a value, and the number of its round
    damping: float
    quantizing: Quantizing | None = None  # if that is all that `encode` does after round 0


@dataclass(frozen=True, slots=True)
class View:
    """What a site knows of itself and of the network, without asking anyone."""

    id: Hashable
    index: int
    n_sites: int
    incarnation: int
    directed: bool
    neighbors: tuple[Hashable, ...]
    in_neighbors: tuple[Hashable, ...]
    in_weights: np.ndarray  # what it gives each of its `in_neighbors`
    own_weight: float
    seed: int
    prior: Prior
    # If sites move, the above is of all that it may meet, and this gives the view of the moment.
    present: Callable[[], View] | None = None
    # If the graph changes by round, the above is of all its links, and this has each round's.
    schedule: Schedule | None = None
    averages: bool = True  # whether the weights keep the network's mean

    @classmethod
    def of(cls, topology: Topology, index: int, incarnation: int, seed: int, prior: Prior) -> View:
        ids, own_weight = topology.ids, topology.own_weight.item(index)
        neighbors: Any
        heard: Any
        if isinstance(topology, Overlay):
            neighbors = heard = Others(topology.sites, index)
            weights = np.broadcast_to(topology.each_weight, len(heard))
        else:
            outgoing = slice(*topology.starts[index : index + 2])
            incoming = topology.incoming[slice(*topology.in_starts[index : index + 2])]
            neighbors = tuple(ids[peer] for peer in topology.receiver[outgoing].tolist())
            heard = tuple(ids[peer] for peer in topology.sender[incoming].tolist())
            weights = topology.weight[incoming]
        place = ids[index], index, topology.sites, incarnation, topology.directed
        row = neighbors, heard, weights, own_weight
        return cls(*place, *row, seed, prior, None, topology.schedule, topology.averages)

    def now(self) -> View:
        """With the links that a message can take at this moment, whatever the round."""
        return self.present() if self.present else self

    def in_round(self, round: Round) -> View:
        """With the neighbours and weights of that round."""
        return self.in_turn(round.turn + round.number) if self.schedule else self

    def in_turn(self, turn: int) -> View:
        assert self.schedule
        stage = self.schedule.stage(turn)
        return View.of(stage, self.index, self.incarnation, self.seed, self.prior)

    def heard(self, sent: Any, received: Mapping[Hashable, Any]) -> Heard:
        """A round in which it sent one payload, and these came from its neighbours."""
        if len(received) == len(self.in_neighbors):
            payloads = list(map(received.__getitem__, self.in_neighbors))
            return Heard(
                self.in_neighbors, self.in_weights.copy(), (), self.own_weight, sent, payloads
            )
        came = np.array([peer in received for peer in self.in_neighbors], bool)
        senders = tuple(peer for peer in self.in_neighbors if peer in received)
        missing = tuple(peer for peer in self.in_neighbors if peer not in received)
        kept = self.own_weight + reduce(
            add, self.in_weights[~came].tolist(), 0.0
        )  # strictly in turn
        payloads = [received[peer] for peer in senders]
        return Heard(senders, self.in_weights[came], missing, kept, sent, payloads)


class Port(ABC):
    """All that one life of a site needs from the world. Times are in nanoseconds.

    A port copies what it is given before it returns or waits. A payload counts as its own size,
    unless `size` says otherwise, and then no layer re-encodes it.
    """

    damping = 1.0  # the share of a usual step that averaging can take on what `pack` makes
    # Whether what is under way arrives, unless the neighbour restarts or is given up. A slow answer
    # then shows only that a site was busy or paused, which may last for hours.
    is_lossless = False

    def __init__(self, view: View, storage: dict[Any, Any]) -> None:
        self.view = view
        self.storage = storage  # survives a crash
        self.memory: dict[Any, Any] = {}  # lost in a crash, but saved by a checkpoint
        self.checkpoint: Callable[[], None] = lambda: None
        self.steps = Steps()

    @abstractmethod
    def now(self) -> int: ...

    @abstractmethod
    def post(self, peer: Hashable | None, payload: Any, tag: Hashable, size: int | None) -> None:
        """Send to one neighbour, or for None to all."""

    @abstractmethod
    def take(self, tag: Hashable) -> Message | None:
        """The earliest unread message with this tag or, for None, with any but a protocol's."""

    @abstractmethod
    async def next_message(self, tag: Hashable, deadline: int | None) -> Message | None:
        """As `take`, but None only once the deadline has passed."""

    @abstractmethod
    async def round(self, round: Round, payload: Any, size: int | None) -> Heard:
        """Send to every neighbour, and wait for what each sends in the same round."""

    @abstractmethod
    async def compute(self, flops: float, seconds: float) -> None:
        """Account for work that is given in one of the two units."""

    @abstractmethod
    def record(self, step: int, values: dict[str, Any]) -> None: ...

    @abstractmethod
    def warn(self, message: str) -> None: ...

    @abstractmethod
    def down(self) -> Collection[Hashable]:
        """The neighbours that are known to have stopped."""

    async def average(self, mix: Round, x: np.ndarray, encoding: Encoding | None) -> np.ndarray:
        """All the rounds of a `mix`, given the first. An `encoding` applies to what each sends."""
        x, damping = x.copy(), encoding.damping if encoding else self.damping
        for number in range(mix.total):
            sent = encoding.encode(x, number) if encoding else x
            heard = await self.round(mix._replace(number=number), sent, None)
            x = averaged(x, heard, damping)
        return x

    def take_all(self, tag: Hashable) -> list[Message]:
        return list(iter(lambda: self.take(tag), None))

    def serve(self, tag: Hashable, reader: Reader) -> Callable[[], object]:
        """Hand each message with this tag to `reader`, until the function returned is called."""

        async def read() -> None:
            while message := await self.next_message(tag, None):
                reader(message.sender, message.payload)

        return asyncio.create_task(read()).cancel

    def recurs(self, recursion: Recursion) -> bool:
        """Whether `recur` can take the place of the protocol's own loop over rounds."""
        return False

    async def recur(self, recursion: Recursion, first: Step, x: Any) -> Any:
        raise NotImplementedError

    async def repeat(self, it: Repetition, x: np.ndarray) -> tuple[int, np.ndarray]:
        """Make a start on it, if the port `recurs`. Returns the times done, and their result."""
        return 0, x

    def crash(self) -> NoReturn:
        """End this site for good. Where no crash can be modelled, that is a failure."""
        raise RuntimeError(f"site {self.view.id!r} stopped itself with `site.crash()`")

    def is_under_way(self, peer: Hashable, posted: int) -> bool:
        """Whether something posted by that time is still on its way, and so needs no retry yet."""
        return False

    async def await_quorum(self, sites: int) -> bool:
        """Wait, however long, until so many sites are in reach. False if the port can't tell."""
        return False

    def note_members(self, indexes: Collection[int]) -> None:  # noqa: B027 (few ports care)
        """A sum was made of these sites' parts. A real site's result says who took part."""

    def pack(self, payload: Any, series: Hashable) -> Any:
        """A copy of `payload` as it would be sent. Values of one `series` follow each other."""
        return copied(payload)

    def shared_stream(self, *names: object) -> np.random.Generator:
        return seeds.stream(self.view.seed, "shared", *names)

    @property
    def secrets(self) -> Secrets:
        """No default: one that followed from the seed would be no secret at a real site."""
        raise NotImplementedError(f"{type(self).__name__} has no source of keys and noise")

    @property
    def turns(self) -> Turns:
        """Only on a schedule."""
        assert self.view.schedule
        return self.memory.setdefault("netsim.turns", Turns(self.view.schedule.period))

    @cached_property
    def rng(self) -> np.random.Generator:
        own = seeds.stream(self.view.seed, "site", self.view.id, self.view.incarnation)
        return self.memory.setdefault("netsim.rng", own)


Wrap = Callable[[Port], Port]  # puts a layer on a port
