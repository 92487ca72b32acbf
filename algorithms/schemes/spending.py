"""How far a privacy budget goes on some data: into how many sums, and whether that is enough."""

from __future__ import annotations

import math
from dataclasses import dataclass

from algorithms.models.bounded import Bounds
from algorithms.tasks.personal import Personal
from netsim.protocols import Guarantee, PrivateSum, Traffic

SUMS = 2.5  # so many sums pay, over the square root of the noise's level
FEWEST_SUMS, MOST_SUMS = 4, 20
FIRST_LEVEL = 0.01  # assumed until a total has shown the usage
CHEAP, CHEAP_AT_ONCE = 0.016, 0.1  # levels; a model that takes one sum can bear more
RUINOUS = 6  # times a cheap level


@dataclass(frozen=True)
class Spending:
    """For `classes` models of `size` directions, each of length `dim`.

    All here turns on the noise's *level*: about how far, in radians, the noise would turn an
    average direction if one sum took the whole budget.
    """

    guarantee: Guarantee
    bounds: Bounds
    fewer_sums: bool
    classes: int
    size: int
    dim: int

    @property
    def entries(self) -> int:
        """Of one sum."""
        return self.classes * self.bounds.entries(self.size, self.dim)

    def next_releases(self, secure: PrivateSum, usage: float | None) -> int:
        """How many the next sum takes. The mean `usage` comes from an earlier total."""
        level = FIRST_LEVEL if usage is None else self._level(secure.members, usage)
        each = round(self.guarantee.releases / self._sums(level))
        return each if secure.left >= 1.5 * each else secure.left

    def verdict(self, sites: int, task: Personal, elsewhere: int) -> tuple[bool, str]:
        """Whether the task's individuals, and so many at other sites, are enough, and why."""
        count, unit = sum(task.units) + elsewhere, task.guarantee().unit
        level, epsilon = self._expected_level(sites, task, count), self.guarantee.epsilon
        excess = level / (CHEAP_AT_ONCE if self.bounds.final else CHEAP)
        facts = f"noise is {level:.1%} of an average direction's evidence from {count:,} {unit}s"
        if excess <= 1:
            return True, f"The data is enough for epsilon {epsilon:g}: {facts}."
        cost = "learning alone may be better" if excess > RUINOUS else "expect a higher error"
        needed = float(f"{excess * max(count, 1):.2g}")
        return False, (
            f"the data is too little for epsilon {epsilon:g}: {facts}, so {cost}; it takes about "
            f"{needed:,.0f} {unit}s, or a smaller model, or a greater epsilon"
        )

    def traffic(self, sites: int, task: Personal) -> Traffic:
        level = self._expected_level(sites, task, sum(task.units))
        sums = round(self._sums(level))
        signal = 0.4 if self.bounds.final else 0.08  # of the usage, as measured on real data
        size = math.hypot(1, signal / level / math.sqrt(sums))
        return PrivateSum.traffic(sites, self.entries, sums, size)

    def _sums(self, level: float) -> float:
        """More than so many would mostly chase noise."""
        most = 1 if self.bounds.final else self.guarantee.releases
        paying = min(max(SUMS / math.sqrt(level), FEWEST_SUMS), MOST_SUMS)
        return min(paying, most) if self.fewer_sums else most

    def _level(self, sites: int, usage: float) -> float:
        noise = self.guarantee.deviation(sites) / math.sqrt(self.guarantee.releases)
        return noise * self.bounds.pull * math.sqrt(self.dim) / max(usage, 1e-3)

    def _expected_level(self, sites: int, task: Personal, individuals: int) -> float:
        """Individuals at other sites are taken to have as many rows as those here."""
        each = task.counted_rows / sum(task.units) if sum(task.units) else task.rows_per_person
        return self._level(sites, individuals * each / (self.size * self.classes))
