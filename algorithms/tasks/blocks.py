"""The task of representing samples with one dictionary, of which each site holds a block."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

import netsim
from algorithms.tasks.online import Online
from netsim import Mean, Snapshot


def owners(atoms: int, sites: int) -> np.ndarray:
    """The index of the site that holds each atom. Blocks differ in size by one at most."""
    return np.arange(atoms) * sites // atoms


class Blocks(Online):
    """The live sites' blocks are judged as one dictionary. A crashed site's atoms are missing."""

    watched: ClassVar[int | None] = None
    adapts = False

    def judge(self, snapshot: Snapshot) -> dict[str, float | Mean]:
        metrics = netsim.Task.evaluate(self, snapshot)
        if not snapshot.baseline:
            blocks = [snapshot.states[index]["dictionary"] for index in sorted(snapshot.states)]
            whole = {"dictionary": np.concatenate(blocks)}
            if not len(whole["dictionary"]):
                return metrics
            snapshot = replace(snapshot, states=dict.fromkeys(snapshot.scored, whole), down={})
        metrics |= super().judge(snapshot)
        metrics.pop("disagreement", None)  # no two sites hold the same atom
        return metrics

    def arrays(self, states: Sequence[dict[str, Any] | None]) -> dict[str, np.ndarray]:
        """Every row of `dictionaries` is the whole dictionary."""
        owner = owners(self.algorithm.atoms, len(states))
        whole = np.full((len(owner), self.dim), np.nan)
        for index, state in enumerate(states):
            if state:
                whole[owner == index] = state["dictionary"]
        return {**super().arrays([{"dictionary": whole}] * len(states)), "atom_owner": owner}
