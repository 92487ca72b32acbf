"""Which graph of a schedule a round uses.

Graphs go by a number, the **turn**. If turns simply followed the steps, then of two variables that
are averaged one after the other, each would meet only every second graph, and might never spread.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

from netsim.base import seeds
from netsim.site.steps import Step

PASSES_IN_ORDER = 8  # of calls without a name or a step, which are mostly of one variable


@dataclass
class Turns:
    """Those of one site. `period` is the schedule's length, or 0 if it never repeats."""

    period: int
    latest: int | None = None
    _made: Counter[Hashable] = field(default_factory=Counter)  # rounds without a step, by name

    def next(self, step: Step | None, name: Hashable, rounds: int) -> int:
        """The turn of a call's first round. With a `step`, it is the same after any restart."""
        if step is not None and self.period:
            return sum(self._slipping(abs(part) * rounds, 1) for part in step)
        if step is not None:
            return seeds.key(*step)
        made = self._made[name]
        return self._slipping(made, PASSES_IN_ORDER) if name is None and self.period else made

    def take(self, step: Step | None, name: Hashable, rounds: int) -> int:
        """As `next`, for a call that is being made."""
        first = self.next(step, name, rounds)
        self._made[name] += rounds if step is None else 0
        self.latest = first + rounds - 1 if rounds else self.latest
        return first

    def _slipping(self, count: int, passes: int) -> int:
        """`count`, moved on after so many passes by the sum of their digits in base `period`.

        Each pass still uses every graph once. And as in the Thue-Morse sequence, every second or
        every nth count meets all the graphs equally often.
        """
        rest = count // (passes * self.period)
        while rest and self.period > 1:
            rest, digit = divmod(rest, self.period)
            count += digit
        return count
