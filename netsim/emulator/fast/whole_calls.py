"""One call of every site in the network, worked out at once and ahead of the clock."""

from __future__ import annotations

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.emulator.envelope import RoundId
from netsim.emulator.loop import FOREVER, Mark, Timer
from netsim.network.ledger import Account
from netsim.site.heard import Heard, HeardOfSome
from netsim.site.payload import FLOAT, Packed
from netsim.site.port import Round

if TYPE_CHECKING:
    from netsim.emulator.fast.fused_rounds import FusedRounds, Moment
    from netsim.emulator.fast.whole_network import WholeNetwork

LONGEST = 2**33  # messages times floats, a few seconds' work, during which Ctrl-C must wait
A_SITE = 2**16  # or so many for each site, which takes no longer than starting it did
MOST_HELD = 2**24  # floats, where each link needs a row of its own


class OrderMatters(Exception):
    """The call has met something that depends on the order of events."""


class WholeCall(ABC):
    """Sites' entries are only noted. When the last has come, all the rounds are worked out.

    Until it is over, it can be taken back, and its entries given to `FusedRounds` instead. It calls
    `give_up` for that if it can't be worked out.
    """

    start: RoundId
    last: RoundId
    rounds: int  # that a site makes, at least
    size: int  # of each message
    signature: tuple = ()  # what a site must match to join
    is_feasible = True
    may_stop_early = False  # sites may leave before `last`, once it is taken back

    def __init__(
        self, network: WholeNetwork, account: Account, give_up: Callable[[], None]
    ) -> None:
        self.account = account
        self.messages, self.over_at = 0, FOREVER
        self.watch: Timer | None = None  # until all have entered
        self._network, self._give_up = network, give_up
        self._loop, self._topology = network.transport.loop, network.transport.topology
        self._absent = sites = self._topology.sites
        self.futures: list[Any] = [None] * sites
        self._inputs: list[Any] = [None] * sites
        self._entered: list[Any] = [None] * sites
        self._links_before: list[np.ndarray] = []
        self._counted: list[tuple[Account, int, int, np.ndarray]] = []
        self._latest = 0

    @abstractmethod
    def replay(self, rounds: FusedRounds, i: int, moment: Moment) -> None:
        """Make a site's call again, as it did at that moment."""

    @abstractmethod
    def _results(self, times: np.ndarray) -> Iterable[Any]:
        """By site. Its passes turn the times of entry into those of exit."""

    @property
    def wire_bytes(self) -> int:
        return self.rounds * (self._topology.links * self.size + self._network.header_bytes)

    @property
    def is_worked_out(self) -> bool:
        return self.over_at != FOREVER

    def join(self, i: int, value: Any) -> asyncio.Future:
        """It keeps the value, which must be a copy."""
        self._inputs[i], self._entered[i] = value, self._loop.mark()
        future: asyncio.Future = asyncio.Future(loop=self._loop)
        self.futures[i] = future
        self._absent -= 1
        if not self._absent:
            self._work_out()
        return future

    def entries(self) -> Iterator[tuple[Mark, int]]:
        """When each site entered."""
        return ((mark, i) for i, mark in enumerate(self._entered) if mark)

    def take_back(self) -> None:
        """Leave links and counters as they were before it, given that later ones are taken back."""
        network = self._network
        if self.watch:
            self.watch.cancel()
        for array, before in zip(network.link_state(), self._links_before, strict=False):
            array[:] = before
        for account, rounds, size, mishaps in self._counted:
            network.count(account.counts, network.graph.starts, -rounds, size, -mishaps)

    def _is_brief(self, work: int) -> bool:
        return work <= max(LONGEST, A_SITE * self._topology.sites)

    def _work_out(self) -> None:
        if self.watch:
            self.watch.cancel()
        self._links_before = [array.copy() for array in self._network.link_state()]
        times = np.array([mark[0] for mark in self._entered])
        try:
            results = self._results(times)
        except OrderMatters:
            return self._give_up()
        self.over_at = self._latest
        self._loop.schedule_exits(times.tolist(), range(len(times)), self.futures, results)

    def _pass(
        self,
        times: np.ndarray,
        values: np.ndarray | None = None,
        rounds: int = 1,
        *,
        single: bool = False,
        instead: tuple[Account, int] | None = None,
    ) -> np.ndarray:
        """Send and count rounds, in which any `values` are averaged in place. Returns the mishaps.

        They go to the call's own account at its own size, unless others are given `instead`.
        """
        network, (account, size) = self._network, instead or (self.account, self.size)
        values = network.no_values if values is None else values
        if not (passed := network.make_pass(times, values, rounds, size, single)):
            raise OrderMatters
        self._latest, mishaps = max(self._latest, passed[0]), passed[1]
        network.count(account.counts, network.graph.starts, rounds, size, mishaps)
        self._counted.append((account, rounds, size, mishaps))
        self.messages += rounds * self._topology.links
        return mishaps

    def _stacked(self) -> np.ndarray:
        """The inputs, a row for each."""
        values = np.array(self._inputs, float)
        return values.reshape(len(values), math.prod(values.shape[1:]))


class WholeMix(WholeCall):
    def __init__(self, network: WholeNetwork, account: Account, give_up: Any, first: Round, x: Any):
        super().__init__(network, account, give_up)
        self.start, self.last = (first.step, 0), (first.step, first.total - 1)
        self.rounds, self.size, self._first = first.total, x.nbytes, first
        work = first.total * self._topology.links * (16 + x.size)
        self.is_feasible = x.dtype in (FLOAT, np.float32) and self._is_brief(work)

    def replay(self, rounds: FusedRounds, i: int, moment: Moment) -> None:
        rounds.mix(i, self.futures[i], self.account, self._first, self._inputs[i], None, moment)

    def _results(self, times: np.ndarray) -> Iterable[Any]:
        values, like = self._stacked(), self._inputs[0]
        self._pass(times, values, self.rounds, single=like.dtype != FLOAT)
        results: np.ndarray = values.astype(like.dtype, copy=False)
        return results.reshape(len(values), *like.shape)


class WholeRound(WholeCall):
    """A `gather` or an `exchange`, in which all payloads count as the same size."""

    def __init__(
        self, network: WholeNetwork, account: Account, give_up: Any, round: Round, size: int
    ):
        super().__init__(network, account, give_up)
        self.start = self.last = round.step, round.number
        self.rounds, self.size, self._round = 1, size, round

    def replay(self, rounds: FusedRounds, i: int, moment: Moment) -> None:
        future, payload = self.futures[i], self._inputs[i]
        rounds.round(i, future, self.account, self._round, payload, self.size, moment)

    def _results(self, times: np.ndarray) -> Iterator[Callable[[], Heard]]:
        """Each site puts its own together as it wakes, while the memory for that is in cache."""
        missing = self._network.missing(self._pass(times))
        graph, payloads, stack = self._network.graph, self._inputs, self._arrays()
        came, starts, views = ~missing, graph.starts, self._network.views
        senders, weights = graph.in_sender[came].astype(np.intp), graph.in_weight[came]
        lost = np.flatnonzero(missing)
        losers = starts.searchsorted(lost, "right") - 1  # `bincount` adds strictly in turn
        kept = (graph.own_weight + np.bincount(losers, graph.in_weight[lost], len(times))).tolist()
        ends = [0, *np.add.reduceat(came, starts[:-1], dtype=np.intp).cumsum().tolist()]
        flags, places = came.tobytes(), starts.data

        def heard(i: int) -> Heard:
            own = slice(ends[i], ends[i + 1])
            received: Any
            if stack is None:
                received = [payloads[j] for j in senders[own].tolist()]
            else:
                received = stack.take(senders[own], 0)
            neighbors = views[i].in_neighbors, flags[places[i] : places[i + 1]]
            return HeardOfSome(*neighbors, weights[own].copy(), kept[i], payloads[i], received)

        return map(partial, repeat(heard), range(len(times)))

    def _arrays(self) -> np.ndarray | None:
        """The payloads on a new first axis, if they are all floats of one form and not too many."""
        arrays = [it.unpack() if isinstance(it, Packed) else it for it in self._inputs]
        forms = {(it.shape, it.dtype) if type(it) is np.ndarray else None for it in arrays}
        if None in forms or len(forms) > 1 or arrays[0].dtype not in (FLOAT, np.float32):
            return None
        return np.array(arrays) if arrays[0].size * self._topology.links <= MOST_HELD else None
