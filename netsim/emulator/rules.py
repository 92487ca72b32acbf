"""The rules that are in force: faults that drop, delay or repeat the messages they match."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

import numpy as np

from netsim.graphs.topology import Topology
from netsim.network.faults import Effect, Match, Rule, Undo


class Rules:
    """`left` is how many more matches each lets pass before it acts. Below zero, it is spent."""

    def __init__(self, topology: Topology) -> None:
        self.left = np.zeros(0, np.int64)
        self.any = False  # as `bool` would say, but every message asks
        self._topology = topology
        self._rules: list[tuple[Rule, Match, np.ndarray]] = []  # with a mask of its links

    def __len__(self) -> int:
        return len(self._rules)

    def add(self, rule: Rule, match: Match) -> Undo:
        self._rules.append(entry := (rule, match, self._topology.mask(match.links)))
        self.any = True
        self.left = np.append(self.left, min(match.nth or 1, 2**62) - 1)

        def remove() -> None:
            place = next(n for n, other in enumerate(self._rules) if other is entry)
            del self._rules[place]
            self.left, self.any = np.delete(self.left, place), bool(self._rules)

        return remove

    def effects(self, link: int, tag: Hashable, phase: str) -> Iterator[Effect]:
        """What each rule that acts on this message does."""
        for place, (rule, match, mask) in enumerate(self._rules):
            if mask[link] and match.tag in (None, tag) and match.phase in (None, phase):
                if not self.left[place]:
                    yield rule(link, tag, phase)
                self.left[place] -= match.nth is not None

    def on_rounds(self) -> Iterator[tuple[str | None, np.ndarray]]:
        """For each rule: its phase, and how many of each site's messages in a round it matches."""
        topology = self._topology
        for _, match, mask in self._rules:
            senders = topology.sender[mask & (match.tag is None)]
            yield match.phase, np.bincount(senders, minlength=topology.sites)

    def in_a_round(self, phase: str | None) -> np.ndarray:
        """How many messages each matches in a round of all sites: in this phase, or in any."""
        counts = [
            np.count_nonzero(mask)
            * (match.tag is None and (phase is None or match.phase in (None, phase)))
            for _, match, mask in self._rules
        ]
        return np.array(counts, np.int64)
