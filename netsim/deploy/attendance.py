"""Who contributed to which steps of a real run."""

from __future__ import annotations

from collections.abc import Collection

from netsim.deploy.frames import Span
from netsim.deploy.neighbours import Neighbours


class Attendance:
    """Adds to `spans`. Steps that this site may have missed are in none of them.

    A secure sum names its members. For other methods, a step counts for the sites that are in
    reach when it ends. It also counts for those that were when it began, if it ends too soon after
    a break for anybody to have gone on without them. That can still be one step off where an
    absence begins or ends.
    """

    def __init__(self, spans: list[Span], neighbours: Neighbours) -> None:
        self._spans, self._neighbours = spans, neighbours
        self._reached = frozenset(neighbours.routes)  # at the last step
        self._members: frozenset[int] | None = None  # of the sums since the last step
        self._pauses = -1 if spans else neighbours.pauses  # at the last step; a restart is one

    def note_members(self, indexes: Collection[int]) -> None:
        self._members = frozenset(map(int, indexes)).union(self._members or ())

    def note_step(self, step: int) -> None:
        spans, neighbours, sites = self._spans, self._neighbours, self._members
        first, following = step, spans[-1].last + 1 if spans else 0
        if sites is None:
            sites = reached = frozenset([*neighbours.routes, *neighbours.votes])
            if neighbours.is_regrouping:
                sites |= self._reached
            self._reached = reached
            first = following if self._pauses == neighbours.pauses else step
        else:
            self._members = frozenset()
        self._pauses = neighbours.pauses
        if step < following or not sites:
            return
        if spans and first == following and spans[-1].sites == sites:
            first = spans.pop().first
        spans.append(Span(first, step, sites))
