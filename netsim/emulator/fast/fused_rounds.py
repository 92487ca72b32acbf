"""Every site's rounds, in compiled code and in the order of time. This is their Python side."""

from __future__ import annotations

import asyncio
import functools
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from netsim.base.compiling import unchecked
from netsim.emulator.engine import Engine, Wait
from netsim.emulator.envelope import Envelope, RoundId
from netsim.emulator.fast import records as r
from netsim.emulator.fast import stepping
from netsim.emulator.fast.numbering import RoundNumbers
from netsim.emulator.fast.records import NEVER, NONE, RANK_SHIFT
from netsim.emulator.fast.store import Store
from netsim.emulator.host import Host
from netsim.emulator.loop import DELIVERY, EXIT, FAULT, TIMER
from netsim.network.ledger import Account
from netsim.site.averaging import averaged, weighted_mean
from netsim.site.heard import Heard, HeardOfSome
from netsim.site.payload import size_of
from netsim.site.port import Encoding, Round
from netsim.site.recursion import Recursion
from netsim.site.steps import Step

RULES = {"chebyshev": r.CHEBYSHEV, "push_sum": r.PUSH_SUM, "max": r.MAXIMUM, "steady": r.STEADY}
WIDEST_KEPT = 4096  # floats; a larger payload that is only handed on is not worth a row
_POSITION = (1 << RANK_SHIFT) - 1
_CALL = struct.Struct(
    "12q4d2q2d"
)  # fills a record of `CALL` in a fifth of the time that numpy takes
_NO_CONSTANTS = 0, 0, 0  # which only recursions have
_NOT_QUANTIZED = 0, 0, 0, 0
_DETECTOR = ["down", "lost", "misses", "ended"]

Moment = tuple[int, int]  # a time, and the loop's epoch, or NONE before the time's deliveries


@dataclass(slots=True)
class _Call:
    """What compiled code can't hold of a call."""

    future: asyncio.Future
    name: str
    rule: int
    encoding: Encoding | None = None
    value: Any = None  # before encoding
    then: Callable[[Any, int], None] | None = None  # takes the result and its time, for the future


class FusedRounds:
    """The loop runs its events in turn with its own. A command is obeyed at the present moment."""

    def __init__(self, engine: Engine, budget: float | None) -> None:
        self._engine, self._transport = engine, engine.transport
        self._loop, self._wires = engine.transport.loop, engine.transport.wires
        self._store = store = Store(engine.transport, engine.spent, budget)
        self._numbers = RoundNumbers(store.round_columns)
        self._calls: dict[int, _Call] = {}
        self._held: dict[int, Any] = {}  # by paused site: the handle that lets it go on
        self._sites = {
            name: store.state.sites[name].data for name in ("next_broadcast", "broadcast", "last")
        }
        self._call = {name: store.state.calls[name].data for name in r.CALL.names or ()}
        self._call_bytes = store.state.calls.view(np.uint8).data
        self._came = store.state.came.view(np.uint8).data
        self._act = unchecked(stepping.act, store.state, self._wires.arrays, 0, 0, 0, 0)
        self.is_replaying = False
        self._loop.run_fused = self.run
        self._transport.also_in_flight.append(self.in_flight)
        self.refresh()

    @property
    def messages(self) -> int:
        return int(self._store.clock["sent"])

    # Calls.

    def round(
        self,
        i: int,
        future: asyncio.Future,
        account: Account,
        round: Round,
        payload: Any,
        size: int,
        moment: Moment | None = None,
    ) -> None:
        store = self._store
        form = store.write(self._sites["next_broadcast"][i], payload, WIDEST_KEPT)
        first = self._numbers.of(round.step) + round.number
        account_number = store.account(account)
        fields = first, 1, 0, account_number, size, *form, 0, 0, 0, *_NO_CONSTANTS
        self._enter(i, _Call(future, round.call, r.KEEP), fields, moment)

    def mix(
        self,
        i: int,
        future: asyncio.Future,
        account: Account,
        first: Round,
        x: np.ndarray,
        encoding: Encoding | None,
        moment: Moment | None = None,
    ) -> None:
        store, call = self._store, _Call(future, "mix", r.MEAN, encoding)
        if encoding:
            call.value = x.copy()
            x = encoding.encode(call.value, 0)
        form = store.write(self._sites["next_broadcast"][i], x)
        rounds = self._numbers.of(first.step), first.total, 0, store.account(account)
        fields = *rounds, size_of(x), *form, bool(encoding), 0, 0, *_NO_CONSTANTS
        self._enter(i, call, fields, moment, self._hand_over(i, call))

    def _hand_over(self, i: int, call: _Call) -> tuple:
        """Let compiled code do the encoding, if it can. Returns the last fields of `CALL`."""
        if not (call.encoding and call.encoding.quantizing):
            return _NOT_QUANTIZED
        (bits, lifts, series), x = call.encoding.quantizing, call.value
        self._store.write_lifts(i, lifts)
        value, owed = self._store.state.memory[i, :, : x.size]
        value[:], owed[:] = x.ravel(), series.owed.ravel() if series else 0
        return bits, x.shape[-1], call.encoding.damping, bool(series)

    def _take_over(self, i: int, call: _Call) -> None:
        """Any further encoding is Python's."""
        if call.encoding and call.encoding.quantizing and self._call["bits"][i]:
            memory = self._store.state.memory[i, :, : call.value.size]
            call.value, owed = memory.reshape(2, *call.value.shape).copy()
            if series := call.encoding.quantizing.series:
                series.owed = owed
            self._call["bits"][i] = 0

    def recur(
        self,
        i: int,
        future: asyncio.Future,
        account: Account,
        it: Recursion,
        first: Step,
        x: Any,
        moment: Moment | None = None,
    ) -> None:
        store, rule = self._store, RULES[it.kind]
        ids = self._numbers.of_each(_steps_of(it, first))
        store.write_ids(i, ids)
        form = store.write(self._sites["next_broadcast"][i], x)
        second = store.account(self._transport.account(it.hop_phase)) if it.hops else 0
        rounds = NONE, len(ids), 0, store.account(account)
        call = _Call(future, "exchange" if rule in (r.PUSH_SUM, r.MAXIMUM) else "mix", rule)
        constants = it.centre, it.contraction, it.tolerance
        fields = *rounds, size_of(x), *form, False, it.hops, second, *constants
        self._enter(i, call, fields, moment)

    def _enter(
        self,
        i: int,
        call: _Call,
        fields: tuple,
        moment: Moment | None,
        last: tuple = _NOT_QUANTIZED,
    ) -> None:
        """`fields` are those of `CALL` between its rule and its boost, and `last` the rest."""
        self._calls[i] = call
        _CALL.pack_into(self._call_bytes, i * _CALL.size, call.rule, *fields, 0, *last)
        time, epoch = moment or self._loop.moment()
        self._serve(*self._act(self._store.state, self._wires.arrays, r.ENTER, i, time, epoch))

    def follow(self, i: int, then: Callable[[Any, int], None]) -> None:
        """Hand the result of the call just made to `then`, which may make another."""
        self._calls[i].then = then

    def abandon(self, i: int, future: asyncio.Future) -> None:
        if i in self._calls and self._calls[i].future is future:
            self._take_over(i, self._calls.pop(i))
            self.command(r.ABANDON, i)

    def stop(self, i: int, crashed: bool, moment: Moment | None = None) -> None:
        self._calls.pop(i, None)
        self.command(r.CRASH if crashed else r.FINISH, i, moment)

    # Running.

    def command(self, command: int, i: int, moment: Moment | None = None) -> None:
        time, epoch = moment or self._loop.moment()
        self._serve(*self._act(self._store.state, self._wires.arrays, command, i, time, epoch))

    def run(self, time: int, rank: int, site: int) -> None:
        """Go through the events before this one of the loop's, or until a site must wake."""
        loop, store = self._loop, self._store
        order = 0 if rank == FAULT else max(rank, EXIT) << RANK_SHIFT | site
        request, i, now, *upcoming = self._act(
            store.state, self._wires.arrays, r.RUN, 0, time, order
        )
        loop.now = max(loop.now, now)
        self._serve(request, i, now, *upcoming)
        if request == r.LEAVE:
            loop.furthest = max(loop.furthest, (now, EXIT, i))
        if request <= r.HOLD:
            return
        # Python has had a hand in it, and may have woken somebody, who must find the instant as
        # the message engine leaves it.
        if store.clock["closing"]:
            self.catch_up((now, loop.epoch))
            self._transport.deliver(now)
        else:
            store.clock["epoch"] = loop.epoch + 1

    def catch_up(self, moment: Moment, furthest: tuple = ()) -> None:
        """Go through all that comes before this moment, which the loop has already reached.

        That includes the exits and timers of its instant, as far as the loop's `furthest` event.
        """
        time, rank, site = moment[0], FAULT if moment[1] == NONE else EXIT, 0
        if rank == EXIT and furthest > (time, EXIT):
            rank, site = furthest[1], int(furthest[2]) + (furthest[1] < TIMER)
        while (event := self._loop.fused_event) and event < (time, rank, site):
            until = time, rank << RANK_SHIFT | site
            self._serve(*self._act(self._store.state, self._wires.arrays, r.RUN, 0, *until))

    def _serve(self, request: int, i: int, now: int, time: int, order: int) -> None:
        """Do what compiled code asks for, until it asks for nothing, and note its next event."""
        while request > r.HOLD:
            try:
                self._services[request](self, i)
                command = r.CONTINUE
            except Exception as error:
                if i not in self._calls:
                    raise
                if not (future := self._calls.pop(i).future).done():
                    future.set_exception(error)
                command = r.ABANDON
            state, wires = self._store.state, self._wires.arrays
            request, i, now, time, order = self._act(
                state, wires, command, i, now, self._loop.epoch
            )
        rank = order >> RANK_SHIFT
        site = -1 if rank == DELIVERY else (order & _POSITION) + 0.5  # after the site's own events
        self._loop.fused_event = None if time == NEVER else (time, rank, site)
        if request:
            self._services[request](self, i)

    def _leave(self, i: int) -> None:
        self._take_over(i, call := self._calls.pop(i))
        if call.rule == r.KEEP:
            result = self._heard(i)
        else:
            result = self._store.read(self._sites["next_broadcast"][i], self._call["form"][i])
        if call.then:
            call.then(result, int(self._store.clock["time"]))
        elif not call.future.done():
            call.future.set_result(result)

    def _hold(self, i: int) -> None:
        if i in self._held:
            self._held[i].cancel()
        context = self._transport.hosts[i].process.context
        self._held[i] = self._loop.call_soon(self.command, r.GO_ON, i, context=context)

    def _grow(self, i: int) -> None:
        if self._wires.arrays.crowded[0]:
            self._wires.widen()
            return
        if self._store.is_crowded():  # sites that make no calls have let messages pile up
            stepping.deliver_all(self._store.state, NONE, NONE)
        self._store.grow(2 * len(self._transport.hosts[i].links))

    def _route(self, i: int) -> None:
        """Send a broadcast through the transport, where the trace, the budget and rules see it."""
        transport, host = self._transport, self._transport.hosts[i]
        envelope = self._envelope(i, self._sites["broadcast"][i])
        call = self._store.state.calls[i]
        envelope.size = 8 if call["done"] % (call["hops"] + 1) else int(call["size"])
        if traced := transport.trace:
            reason = "messages were being traced"
        else:
            reason = "a targeted rule applied" if transport.rules else "the byte budget was near"
        if not call["done"]:
            self._engine.fallbacks[reason] += 1
        crossings = transport.route(host.links, envelope) if host.links else []
        self._wires.arrays.crossings[: len(crossings)] = crossings
        self._store.clock["traced"] = transport.trace is not None
        for link, (arrival, cause, echo, _) in zip(host.links, crossings, strict=True):
            if traced and not cause:
                note = functools.partial(transport.trace_arrival, link)
                for time in {arrival, echo} - {NONE}:
                    self._loop.schedule(time, DELIVERY, note, envelope)

    def _combine(self, i: int) -> None:
        """Close a round whose payloads are not all floats of one shape."""
        call, heard = self._calls[i], self._heard(i)
        if call.rule != r.MEAN:
            raise ValueError("in one round of an averaging, sites sent values of different shapes")
        if call.encoding:
            self._take_over(i, call)
            self._continue(i, averaged(call.value, heard, call.encoding.damping))
        else:
            self._continue(i, weighted_mean(heard))

    def _encode(self, i: int) -> None:
        """As `averaged`, given the change."""
        call = self._calls[i]
        assert call.encoding
        x = call.value
        change = self._store.state.rows[self._sites["next_broadcast"][i], : x.size]
        self._continue(i, np.asarray(x + call.encoding.damping * change.reshape(x.shape), x.dtype))

    def _continue(self, i: int, x: np.ndarray) -> None:
        call, done = self._calls[i], self._call["done"][i]
        call.value = x
        if call.encoding and done < self._call["rounds"][i]:
            x = call.encoding.encode(x, done)
        form = self._store.write(self._sites["next_broadcast"][i], x)
        self._call["size"][i] = size_of(x)
        self._call["form"][i], self._call["width"][i], self._call["single"][i] = form

    _services: dict[int, Callable[[Any, int], None]] = {  # noqa: RUF012
        r.LEAVE: _leave,
        r.HOLD: _hold,
        r.GROW: _grow,
        r.ROUTE: _route,
        r.COMBINE: _combine,
        r.ENCODE: _encode,
    }

    def _heard(self, i: int) -> Heard:
        """What `arithmetic.collect` has just found."""
        store, view, form = self._store, self._engine.views[i], self._call["form"][i]
        state, (count, own_weight, alike) = store.state, store.found()
        neighbors = view.in_neighbors, self._came[: len(view.in_neighbors)].tobytes()
        broadcasts, weights = state.found[: count + 1], state.weights[:count].copy()
        if not alike or form == r.SCALAR:
            *received, own = store.read_each(broadcasts, form if alike else None)
            return HeardOfSome(*neighbors, weights, own_weight, own, received)
        stack = store.stack(broadcasts, form)
        return HeardOfSome(*neighbors, weights, own_weight, stack[-1, ...], stack[:-1])

    # Looking in, and changing what is there.

    def refresh(self) -> None:
        store, transport = self._store, self._transport
        store.clock["traced"] = transport.trace is not None
        rules = np.zeros((len(transport.rules), 1 + len(transport.hosts)), np.int64)
        for row, (phase, matches) in zip(rules, transport.rules.on_rounds(), strict=True):
            row[0] = NONE if phase is None else store.account(transport.account(phase))
            row[1:] = matches
        store.state = store.state._replace(rules=rules, rules_left=transport.rules.left)

    def deliver_due(self) -> None:
        stepping.deliver_all(self._store.state, *self._loop.moment())
        self.command(r.CONTINUE, 0)  # which only notes the next event

    def in_flight(self) -> Iterator[tuple[int, Envelope]]:
        self.deliver_due()
        state, senders = self._store.state, self._transport.topology.sender
        messages = state.messages[state.messages["flying"]]
        links = state.links["link"][(messages["position"] & (1 << r.BATCH_SHIFT) - 1) >> 1]
        envelope = functools.cache(self._envelope)
        envelopes = map(envelope, senders[links].tolist(), messages["broadcast"].tolist())
        return zip(links.tolist(), envelopes, strict=True)

    def _envelope(self, sender: int, broadcast: int) -> Envelope:
        """Without its payload and size."""
        record = self._store.state.broadcasts[broadcast]
        account, round_id = self._store.accounts[record["account"]], int(record["round"])
        sent_at = int(record["sent_at"])
        return Envelope(sender, None, 0, account, sent_at, None, self._numbers.round_id(round_id))

    def last(self, i: int) -> RoundId:
        return self._numbers.round_id(self._sites["last"][i])

    def set_last(self, sites: int | slice, last: RoundId) -> None:
        number = self._numbers.of_round(last)
        self._store.state.sites["last"][sites] = number

    def peers(self, host: Host, test: Callable[[np.ndarray], np.ndarray]) -> list[int]:
        """The senders of those of a site's links that pass the test."""
        links = self._links(host.index)
        return self._transport.topology.sender[links["link"][test(links)]].tolist()

    def wait_of(self, host: Host) -> Wait | None:
        if (call := self._calls.get(host.index)) is None:
            return None
        record = self._store.state.calls[host.index]
        name = "exchange" if record["done"] % (record["hops"] + 1) else call.name
        return Wait(name, self.last(host.index), self.peers(host, lambda links: links["awaited"]))

    def most_rounds_left(self) -> int:
        """Of any call in progress."""
        return max(
            (self._call["rounds"][i] - self._call["done"][i] + 1 for i in self._calls), default=0
        )

    def is_calm(self) -> bool:
        """Whether every site has heard from each neighbour's present life, and misses none."""
        self.deliver_due()
        state = self._store.state
        lives = state.sites["incarnation"][self._transport.topology.sender[state.links["link"]]]
        doubts = (state.links["down"] != NEVER) | (state.links["ended"] != lives)
        return not (doubts.any() or state.links["misses"].any())

    def save_detector(self, i: int) -> list[tuple]:
        """A row for each link that the site hears."""
        name = self._numbers.round_id
        return [
            (None if down == NEVER else name(down), name(lost), *counts)
            for down, lost, *counts in self._links(i)[_DETECTOR].tolist()
        ]

    def restore_detector(self, i: int, saved: list[tuple]) -> None:
        number = self._numbers.of_round
        for link, (down, lost, *counts) in zip(self._links(i), saved, strict=True):
            link["down"] = NEVER if down is None else number(down)
            link["lost"], link["misses"], link["ended"] = number(lost), *counts

    def _links(self, i: int) -> np.ndarray:
        """Those that a site hears, with all that has arrived taken in."""
        self.command(r.DELIVER, i)
        return self._store.state.links[slice(*self._transport.topology.in_starts[i : i + 2])]


@functools.lru_cache(16)
def _steps_of(recursion: Recursion, first: Step) -> list[Step]:
    return recursion.steps(first)
