"""The recursions of `protocols` as whole calls: a pass for each round, and array arithmetic."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.emulator.fast.whole_calls import MOST_HELD, OrderMatters, WholeCall
from netsim.network.ledger import Account
from netsim.site.payload import size_of
from netsim.site.port import Round
from netsim.site.recursion import Recursion, Repetition, without_residue
from netsim.site.steps import Step

if TYPE_CHECKING:
    from netsim.emulator.fast.fused_rounds import FusedRounds, Moment
    from netsim.emulator.fast.whole_network import WholeNetwork

FEWEST_LINKS = 500  # below which the Python of each round costs more than fused rounds do


class WholeRecursion(WholeCall):
    def __init__(
        self,
        network: WholeNetwork,
        account: Account,
        give_up: Any,
        it: Recursion,
        first: Step,
        x: Any,
    ) -> None:
        super().__init__(network, account, give_up)
        self._it, self._first, self.size = it, first, size_of(x)
        self.start, self.last = (first, 0), it.last_round(first)
        self._plan(times=1)

    def _plan(self, times: int) -> None:
        it, transport, links = self._it, self._network.transport, self._topology.links
        self.rounds = times * (1 + it.hops if it.hops else it.rounds)
        self.may_stop_early = bool(it.hops) or times > 1
        messages = times * it.rounds * (1 + it.hops) * links
        # Each pass's mishaps are held for `take_back`.
        held = times * links if it.kind == "mix" else messages
        self.is_feasible = (
            (it.kind == "mix" or links >= FEWEST_LINKS)
            and max(held, links * self.size // 8 * (it.kind == "push_sum")) <= MOST_HELD
            and self._is_brief(messages * (16 + self.size // 8))
            and not (it.hops and (transport.rules or transport.meter))  # which need an exact count
        )

    def replay(self, rounds: FusedRounds, i: int, moment: Moment) -> None:
        future, x = self.futures[i], self._inputs[i]
        rounds.recur(i, future, self.account, self._it, self._first, x, moment)

    def take_back(self) -> None:
        super().take_back()
        self.last = self._it.last_round(self._first)

    def _results(self, times: np.ndarray) -> Iterable[Any]:
        values = self._stacked()
        if self._it.kind == "max":
            maxima: list[float] = self._max(times, values[:, 0], self._it.rounds).tolist()
            return maxima
        values = self._average(times, values)
        return map(np.array, values.reshape(len(values), *self._inputs[0].shape))

    def _average(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        if self._it.kind == "mix":
            self._pass(times, values, self._it.rounds)
            return values
        work = {"chebyshev": self._chebyshev, "push_sum": self._push_sum, "steady": self._steady}
        with np.errstate(all="ignore"):
            return work[self._it.kind](times, values)

    def _chebyshev(self, times: np.ndarray, value: np.ndarray) -> np.ndarray:
        before, boost, centre = value, 2.0, self._it.centre
        for number in range(self._it.rounds):
            self._pass(times, mixed := value.copy())
            shifted = (mixed - centre * value) / (1 - centre)
            if number:
                boost = 1 / (1 - self._it.contraction * boost / 4)
                shifted = before + boost * (shifted - before)
            before, value = value, without_residue(shifted, value, before)
        return value

    def _push_sum(self, times: np.ndarray, mass: np.ndarray) -> np.ndarray:
        network, shares = self._network, self._topology.degree[:, None] + 1.0
        value, given = mass.copy(), np.zeros_like(mass)
        taken = np.zeros((self._topology.links, mass.shape[1]))
        for _ in range(self._it.rounds):
            mass /= shares
            given += mass
            network.take_sums(network.missing(self._pass(times)), given, taken, mass)
            np.divide(mass, mass[:, -1:], value, where=mass[:, -1:] > 1e-100)
        return value

    def _steady(self, times: np.ndarray, x: np.ndarray) -> np.ndarray:
        it = self._it
        hops = self._network.transport.account(it.hop_phase), 8
        for done in range(1, it.rounds + 1):
            before = x.copy()
            self._pass(times, x)
            peak = np.abs(x).max(axis=1)
            moved = np.abs(x - before).max(axis=1) / np.where(peak, peak, 1)
            steady = self._max(times, moved, it.hops, hops) <= it.tolerance
            if steady.all() or done == it.rounds:
                self.last = it._replace(rounds=done).last_round(self._first)
                break
            if steady.any():
                raise OrderMatters
        return x

    def _max(self, times: np.ndarray, x: np.ndarray, hops: int, instead: Any = None) -> np.ndarray:
        graph = self._network.graph
        for _ in range(hops):
            sent = x.take(graph.in_sender)
            sent[self._network.missing(self._pass(times, instead=instead))] = -np.inf
            largest = np.fmax.reduceat(sent, graph.starts[:-1])
            x = np.where(largest > x, largest, x)
        return x


class WholeRepetition(WholeRecursion):
    """Each site's input is its `change` and its vector, to which push-sum adds a weight of one."""

    def __init__(
        self, network: WholeNetwork, account: Account, give_up: Any, it: Repetition, x: np.ndarray
    ) -> None:
        self._repetition, self._width = it, len(x)
        self._blank = np.ones(len(x) + (it.recursion.kind == "push_sum"))
        last_time = it.first_step(it.times - 1)
        super().__init__(network, account, give_up, it.recursion, last_time, self._blank)
        self.start = it.first_step(0), 0
        self._plan(it.times)
        self.may_stop_early = True

    def replay(self, rounds: FusedRounds, i: int, moment: Moment) -> None:
        """It goes as far as the present, and leaves the remaining times to the site."""
        it, future, change = self._repetition, self.futures[i], self._inputs[i][0]

        def go_on(done: int, x: np.ndarray, time: int) -> None:
            x, sent = x[: self._width], self._blank.copy()
            if done < it.times and rounds.is_replaying and _works(change, x, sent[: len(x)]):
                call, at = (i, future, self.account), (time, moment[1])
                if self._it.kind == "mix":
                    first = Round("mix", it.first_step(done), total=self._it.rounds)
                    rounds.mix(*call, first, sent, None, at)
                else:
                    rounds.recur(*call, self._it, it.first_step(done), sent, at)
                rounds.follow(i, partial(go_on, done + 1))
            elif not future.done():
                future.set_result((done, x))

        go_on(0, self._inputs[i][1], moment[0])

    def _results(self, times: np.ndarray) -> Iterable[Any]:
        changes, vectors = zip(*self._inputs, strict=True)
        values, sent = np.array(vectors), np.ones((len(times), len(self._blank)))
        count, rounds = self._repetition.times, self._it.rounds
        at_once = self._network.at_once(rounds) if self._it.kind == "mix" else None
        # Not a slice of `sent`, which may be wider: kernels would be compiled anew for that.
        changed = sent if at_once is not None else np.empty_like(values)
        changing = _changing(changes, values, changed)
        for _ in range(count):
            if not _works(next, changing):
                raise OrderMatters
            if at_once is None:
                sent[:, : self._width], sent[:, self._width :] = changed, 1
                values[:] = self._average(times, sent)[:, : self._width]
            elif np.isfinite(sent).all():
                np.matmul(at_once, sent, out=values)
            else:  # NaN must reach only the sites that messages do
                raise OrderMatters
        if at_once is not None:
            self._pass(times, None, count * rounds)
        return zip(itertools.repeat(count), map(np.array, values))


def _changing(changes: Sequence[Any], values: np.ndarray, out: np.ndarray) -> Iterator[object]:
    """At each `next`, every site's change fills its row of `out` from its row of the values."""
    kind = type(changes[0])
    if hasattr(kind, "stacked") and {*map(type, changes)} == {kind}:
        changes, rows, outs = [kind.stacked(list(changes))], [values], [out]
    else:
        rows, outs = list(values), list(out)
    while True:
        yield list(map(operator.call, changes, rows, outs))


def _works(function: Callable[..., object], *arguments: Any) -> bool:
    """Call sites' code. If it raises, they must be left to meet that themselves."""
    try:
        function(*arguments)
    except Exception:
        return False
    return True
