"""The fast engine: a whole call at once where nothing stands in its way, and else fused rounds.

Compiled code is slow to load, so neither is imported before it is needed.
"""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.base.units import nanoseconds
from netsim.emulator.engine import Engine, Wait
from netsim.emulator.envelope import NEVER, Envelope, RoundId
from netsim.emulator.fast import records
from netsim.emulator.fast.lazy_delivery import LazyDelivery
from netsim.emulator.fast.whole_calls import WholeCall, WholeMix, WholeRound
from netsim.emulator.fast.whole_recursion import WholeRecursion, WholeRepetition
from netsim.emulator.host import Host
from netsim.emulator.loop import EXIT, FAULT, FOREVER, Mark
from netsim.emulator.transport import Transport
from netsim.site.payload import copied, size_of
from netsim.site.port import PHASE, Encoding, Round, View
from netsim.site.recursion import Recursion, Repetition
from netsim.site.steps import Step

if TYPE_CHECKING:
    from netsim.emulator.fast.fused_rounds import FusedRounds
    from netsim.emulator.fast.whole_network import WholeNetwork

LONGEST_RECURSION = 2**24  # sites times rounds, each of which takes 8 bytes
MOST_SKIPPED = 64  # calls that go by fused rounds, after a whole one was taken back


class FastEngine(Engine):
    def __init__(self, transport: Transport, views: list[View], budget: float | None) -> None:
        super().__init__(transport, views)
        self._loop, self._budget = transport.loop, budget
        self._rounds: FusedRounds | None = None
        self._wholes: list[WholeCall] = []  # not known to be over, oldest first
        self._newest: WholeCall | None = None
        self._over_through: RoundId | None = None  # whole calls that `_rounds` has not been told of
        self._in_whole_calls = 0  # messages, in those that are over
        # The last round of each site's latest call, or None if that may not run to its end.
        self._ends: list[RoundId | None] = [NEVER] * len(views)
        self._frontier = NEVER  # the latest round of any call
        # By kind of whole call: how many to leave to fused rounds, now and next time.
        self._setbacks: dict[str, tuple[int, int]] = {}
        self._absent: set[int] = set()  # sites that are stopped or paused
        self._regrouping = False  # a site has stopped, and others may not know that it is back
        # Until there are fused rounds, a site's return is only noted.
        self._returns: list[tuple[Mark, int]] = []
        self._notice_delay = int(transport.specs.notice_delays().min(initial=FOREVER))
        self._lazy = LazyDelivery(transport) if transport.specs.least_delay else None

    @property
    def fused_messages(self) -> int:
        ahead = sum(whole.messages for whole in self._wholes if whole.is_worked_out)
        return self._in_whole_calls + ahead + (self._rounds.messages if self._rounds else 0)

    @fused_messages.setter
    def fused_messages(self, count: int) -> None:
        self._in_whole_calls += count - self.fused_messages

    # Messages outside rounds.

    def send(self, links: Sequence[int], envelope: Envelope) -> None:
        if self._wholes:
            self.settle()
        lazy = self._lazy
        (lazy if lazy and lazy.open else self.transport).send(links, envelope)

    def collect(self, host: Host, *, to_wait: bool = False) -> None:
        if self._lazy:
            (self._lazy.close if to_wait else self._lazy.collect)(host)

    # Calls.

    def mix(
        self, host: Host, first: Round, x: np.ndarray, encoding: Encoding | None
    ) -> asyncio.Future:
        i, signature = host.index, (first.step, first.total, x.shape, x.dtype)
        if not encoding and (whole := self._whole(i, WholeMix, signature, first, x)):
            return whole.join(i, x.copy())
        rounds, future, account = self._begin(i, (first.step, first.total - 1))
        rounds.mix(i, future, account, first, x, encoding)
        return future

    def round(self, host: Host, round: Round, payload: Any, size: int | None) -> asyncio.Future:
        i, payload = host.index, copied(payload)
        size = size_of(payload) if size is None else size
        signature = round.call, round.step, round.number, size
        if whole := self._whole(i, WholeRound, signature, round, size):
            return whole.join(i, payload)
        rounds, future, account = self._begin(i, (round.step, round.number))
        rounds.round(i, future, account, round, payload, size)
        return future

    def recurs(self, recursion: Recursion) -> bool:
        if self.transport.topology.directed and recursion.kind not in ("push_sum", "max"):
            return False  # and `mix` says why
        count = recursion.rounds * (1 + recursion.hops)
        return 0 < count * len(self.views) <= LONGEST_RECURSION and not self.transport.trace

    def recur(self, host: Host, recursion: Recursion, first: Step, x: Any) -> asyncio.Future:
        i, signature = host.index, (recursion, first, getattr(x, "shape", None))
        if whole := self._whole(i, WholeRecursion, signature, recursion, first, x):
            future = whole.join(i, copied(x))
        else:
            rounds, future, account = self._begin(i, recursion.last_round(first))
            rounds.recur(i, future, account, recursion, first, x)
        if recursion.hops:
            self._note_open_end(i, whole)
        return future

    def repeat(self, host: Host, it: Repetition, x: np.ndarray) -> asyncio.Future | None:
        i, signature = host.index, (it[:-1], x.shape)
        if not (whole := self._whole(i, WholeRepetition, signature, it, x)):
            return None
        future = whole.join(i, (it.change, x.copy()))
        if it.recursion.hops:
            self._note_open_end(i, whole)
        return future

    def _note_open_end(self, i: int, whole: WholeCall | None) -> None:
        """A site has made a call whose last round depends on the values."""
        self._ends[i] = None
        if whole and whole.is_worked_out:
            self._frontier = whole.last
            self._ends[:] = [whole.last] * len(self._ends)

    def last_step(self, host: Host) -> Step:
        return (self._ends[host.index] or self._in_order().last(host.index))[0]

    def abandon(self, host: Host, future: asyncio.Future) -> None:
        if not self._loop.halted:
            self._ends[host.index] = None
            self._in_order().abandon(host.index, future)

    def _begin(self, i: int, last: RoundId) -> tuple[FusedRounds, asyncio.Future, Any]:
        rounds = self._in_order()
        self._ends[i] = last
        if last > self._frontier:
            self._frontier = last
        return rounds, asyncio.Future(loop=self._loop), self.transport.account(PHASE.get())

    # Whole calls.

    def _whole(self, i: int, kind: type[WholeCall], call: tuple, *how: Any) -> WholeCall | None:
        """The whole call for a site to join, if any. All must make one `call` from one round."""
        whole, signature = self._newest, (call, self._ends[i], PHASE.get())
        if not (whole and whole.signature == signature):
            if self._ends[i] != self._frontier or not (whole := self._open(kind, how)):
                return None
            whole.signature = signature
        self._ends[i] = whole.last
        return whole

    def _open(self, kind: type[WholeCall], how: tuple) -> WholeCall | None:
        """A site is the first to make a call, and all others may well follow."""
        transport = self.transport
        if not self._allows_whole_calls or self._absent or transport.trace or transport.any_cut:
            return None
        skip, penalty = self._setbacks.get(kind.__name__, (0, 1))
        if skip:
            self._setbacks[kind.__name__] = skip - 1, penalty
            return None
        whole = kind(self._network, transport.account(PHASE.get()), self.settle, *how)
        if whole.start <= self._frontier or not (whole.is_feasible and self._suits(whole)):
            return None
        self._regrouping = False
        self._retire()
        self._reserve(whole, +1)
        # Without the others, a site may be due to leave, or to reach its deadline.
        wait = whole.rounds * transport.specs.least_delay if whole.rounds < self._reach else FOREVER
        if (deadline := transport.specs.links.deadline) is not None:
            wait = min(wait, nanoseconds(deadline))
        if wait < FOREVER:
            action = self.settle, (), contextvars.Context()
            whole.watch = self._loop.timer(self._loop.now + wait, *action, rank=FAULT, idle=True)
        self._wholes.append(whole)
        self._newest, self._frontier = whole, whole.last
        return whole

    def _suits(self, whole: WholeCall) -> bool:
        """Whether sites that are still in fused rounds can do without this call, and it them."""
        transport, rules = self.transport, self.transport.rules
        if self._budget and self.spent.item() + whole.wire_bytes >= self._budget:
            return False
        under_deadline = self._rounds is not None and not transport.detector
        unfinished = (
            self._rounds.most_rounds_left() if self._rounds and (rules or under_deadline) else 0
        )
        if rules:
            matches = whole.rounds * rules.in_a_round(whole.account.phase)
            matches += unfinished * rules.in_a_round(None)
            if ((rules.left >= 0) & (rules.left < matches)).any():
                return False
        if under_deadline and unfinished:  # any message, even of a later round, clears suspicion
            return False
        if self._regrouping:
            return self._in_order().is_calm()
        return not (under_deadline and self._rounds and not self._rounds.is_calm())

    def _reserve(self, whole: WholeCall, sign: int) -> None:
        """Set aside its share of the byte budget and of what rules let pass, or give that back."""
        if self._budget:
            self.spent[0] += sign * whole.wire_bytes
        if rules := self.transport.rules:
            rules.left -= sign * whole.rounds * rules.in_a_round(whole.account.phase)

    def _retire(self) -> None:
        """Let go of the whole calls that are over."""
        while self._wholes and self._wholes[0].over_at <= self._loop.horizon:
            over = self._wholes.pop(0)
            self._in_whole_calls += over.messages
            self._over_through = over.last
            self._setbacks.pop(type(over).__name__, None)
        if not self._wholes:
            self._newest = None

    def settle(self, host: Host | None = None) -> None:
        if host is None or self._is_inside(host):
            self._retire()
            if self._wholes:
                self._in_order()

    def _is_inside(self, host: Host) -> bool:
        futures = (whole.futures[host.index] for whole in self._wholes)
        return any(future and (future.cancelled() or not future.done()) for future in futures)

    def _in_order(self) -> FusedRounds:
        """The fused rounds, with all that has happened up to now."""
        if self._rounds is None:
            from netsim.emulator.fast.fused_rounds import FusedRounds

            self._rounds = FusedRounds(self, self._budget)
        if self._wholes or self._over_through or self._returns:
            self._replay(self._rounds)
        return self._rounds

    def _replay(self, rounds: FusedRounds) -> None:
        """Take back the whole calls that are not over, and go through their entries one by one."""
        loop = self._loop
        self._retire()
        wholes, returns, over_through = self._wholes, self._returns, self._over_through
        self._wholes, self._returns, self._over_through = [], [], None
        self._newest = None
        if over_through:
            rounds.set_last(slice(None), over_through)
        for whole in reversed(wholes):
            whole.take_back()
            self._reserve(whole, -1)
            if whole.may_stop_early:
                self._frontier = max(self._frontier, whole.last)
                for i, future in enumerate(whole.futures):
                    self._ends[i] = None if future and not future.done() else self._ends[i]
        for kind in {type(whole).__name__ for whole in wholes}:
            penalty = self._setbacks.get(kind, (0, 1))[1]
            self._setbacks[kind] = penalty - 1, min(2 * penalty, MOST_SKIPPED)
        if wholes:
            futures = {future for whole in wholes for future in whole.futures}
            loop.withdraw(lambda rank, action: rank == EXIT and action in futures)
        events: list[tuple] = [(*entry, whole) for whole in wholes for entry in whole.entries()]
        events += [(mark, i, None) for mark, i in returns]
        events.sort(key=lambda event: event[0][:2])
        rounds.is_replaying, reached = True, None
        for (time, epoch, furthest), i, whole in [*events, (loop.mark(), None, None)]:
            moment = (time, loop.epoch) if time <= loop.horizon else loop.moment()
            rounds.catch_up(moment, furthest if (time, epoch) != reached else ())
            reached = time, epoch
            if whole:
                whole.replay(rounds, i, moment)
            elif i is not None:
                rounds.stop(i, False, moment)
        rounds.is_replaying = False

    @cached_property
    def _allows_whole_calls(self) -> bool:
        """Whether rounds take time, and don't reach a deadline as a matter of course."""
        transport, specs = self.transport, self.transport.specs
        times_out = not transport.detector and (
            specs.uses("loss", "to_good") or not nanoseconds(specs.links.deadline or 0)
        )
        topology = transport.topology
        two_way = topology.degree.all() and not topology.directed
        return bool(specs.least_delay and two_way and not times_out)

    @cached_property
    def _network(self) -> WholeNetwork:
        from netsim.emulator.fast.whole_network import WholeNetwork

        return WholeNetwork(self.transport, self.views)

    @cached_property
    def _reach(self) -> float:
        """With this many rounds, nobody can leave a call before everybody has entered it."""
        topology = self.transport.topology
        return topology.diameter if topology.connected else np.inf

    # The lives of sites.

    def stop(self, host: Host) -> None:
        self.collect(host, to_wait=True)
        self._absent.add(host.index)
        self._regrouping = True
        # Most runs end with sites returning one by one, which nobody needs to be told of.
        unnoticed = host.state == "finished" and self._rounds is None and self._notice_delay
        if unnoticed and all(m.is_worked_out for m in self._wholes) and not self._is_inside(host):
            self._returns.append((self._loop.mark(), host.index))
        else:
            self._in_order().stop(host.index, host.state == "crashed")

    def restart(self, host: Host) -> None:
        self._ends[host.index] = NEVER
        self._in_order().command(records.RESTART, host.index)
        if not host.pauses:
            self._absent.discard(host.index)

    def note_pause(self, host: Host) -> None:
        if host.pauses or host.state != "running":
            self._absent.add(host.index)
        else:
            self._absent.discard(host.index)
        if self._rounds:
            self._in_order().command(records.PAUSE if host.pauses else records.RESUME, host.index)

    def down(self, host: Host) -> Iterable[int]:
        if not self._regrouping or (
            self._returns and self._loop.now < self._returns[0][0][0] + self._notice_delay
        ):
            return ()
        return self._in_order().peers(host, lambda links: links["down"] != records.NEVER)

    def wait_of(self, host: Host) -> Wait | None:
        return self._in_order().wait_of(host) if self._rounds or self._wholes else None

    def deliver_due(self) -> None:
        if self._lazy:
            self._lazy.collect_all()
        if self._rounds:
            self._rounds.deliver_due()

    def unstall(self) -> None:
        if self._wholes or self._returns:
            self._in_order()

    def refresh(self) -> None:
        if self._rounds:
            self._rounds.refresh()

    # Checkpoints. Whole calls round differently from fused rounds, so a run that is resumed must
    # choose between them as it did before, and saving must not bear on the choice.

    def save_site(self, host: Host) -> Any:
        i, rounds = host.index, self._rounds
        choice = self._ends[i], self._frontier, dict(self._setbacks), self._regrouping
        if rounds is None:
            return choice, self._ends[i], None
        return choice, self._ends[i] or rounds.last(i), rounds.save_detector(i)

    def restore_site(self, host: Host, saved: Any) -> None:
        (self._ends[host.index], frontier, setbacks, self._regrouping), last, detector = saved
        self._frontier = max(self._frontier, frontier)
        self._setbacks = dict(setbacks)
        if detector is None and self._rounds is None:
            self._over_through = last
            return
        rounds = self._rounds or self._in_order()
        rounds.set_last(host.index, last)
        if detector is not None:
            rounds.restore_detector(host.index, detector)
