"""Loops of rounds that a port may be able to run without waking the site."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from netsim.site.steps import Step

Change = Callable[[np.ndarray, np.ndarray], object]  # fills its second argument, given the first
CANCELLED = 1e-14  # of its terms: a smaller sum is only their rounding error


def without_residue(total: np.ndarray, *terms: np.ndarray) -> np.ndarray:
    """With zero where the terms cancelled, lest a caller scale up what rounding left of them."""
    return np.where(np.abs(total) < CANCELLED * sum(map(np.abs, terms)), 0, total)


class Recursion(NamedTuple):
    """One of the loops in `protocols`, which define what it does and give it its constants.

    Each of its `rounds` has a step of its own. In `steady`, each is followed by `hops` more, which
    find a maximum and are counted in `hop_phase`. A `mix` is one step, and only in a `Repetition`.
    """

    kind: Literal["mix", "chebyshev", "push_sum", "max", "steady"]
    rounds: int
    centre: float = 0  # chebyshev: the middle of the weights' spectrum
    contraction: float = 0  # chebyshev: the square of what one plain round leaves of a difference
    tolerance: float = 0  # steady: the share by which values may still move when it stops
    hops: int = 0
    hop_phase: str = ""

    def steps(self, first: Step) -> list[Step]:
        if not self.hops:
            return [(*first[:-1], first[-1] + number) for number in range(self.rounds)]
        parts = [(0,), *((1, hop) for hop in range(self.hops))]
        return [(*first[:-2], number, *part) for number in range(self.rounds) for part in parts]

    def last_round(self, first: Step) -> tuple[Step, int]:
        if self.kind == "mix":
            return first, self.rounds - 1
        if not self.hops:
            return (*first[:-1], first[-1] + self.rounds - 1), 0
        return (*first[:-2], self.rounds - 1, 1, self.hops - 1), 0


class Repetition(NamedTuple):
    """The loop of `protocols.iterate`: so many `times`, change a vector and then average it."""

    recursion: Recursion
    times: int
    step: Step
    change: Change

    def first_step(self, number: int) -> Step:
        """Of one averaging."""
        within = {"mix": (), "steady": (0, 0)}.get(self.recursion.kind, (0,))
        return *self.step, number, 0, *within
