"""The task of representing samples that come a few at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

import netsim
from algorithms.data.stream import Streamed
from algorithms.data.stream_feed import Feed, turned
from algorithms.tasks.representation import Representation
from netsim import Mean, Setting, Snapshot

CLOCK = "clock_s"  # recorded beside a dictionary that was learned from a drifting stream


class Online(Representation):
    """`site.data` is a `Feed`. Under drift, a dictionary is judged on the data as it is by then."""

    plays_streams: ClassVar[bool] = True

    def __init__(self, data: netsim.Data, algorithm: Any, setting: Setting) -> None:
        super().__init__(data, algorithm, setting)
        stream = data if isinstance(data, Streamed) else None
        self.rate = stream.rate if stream else None
        self.drift = stream.drift if stream else 0.0
        self.adapts = self.adapts and not self.drift  # or else the rows are out of date
        self.observers = stream.observers if stream else ()
        # The sites whose samples, put together, are all the samples once.
        self.sources = [
            index
            for index in setting.hosted
            if len(self.data.local[index]) and index not in self.observers[1:]
        ]

    def site_data(self, index: int) -> Feed:
        return self._feed([index], len(self.observers))

    def pooled_data(self) -> Feed:
        return self._feed(self.sources or self.setting.hosted, 0)

    def _feed(self, sites: Sequence[int], observers: int) -> Feed:
        data = self.data
        rows = np.concatenate([data.local[index] for index in sites])
        labels = np.zeros(len(rows), int)
        if data.labels is not None:
            labels = np.concatenate([data.labels[index] for index in sites])
        rate = self.rate and self.rate * len(sites)
        return Feed(rows, labels, len(data.classes), rate, self.drift, observers)

    def raw_bytes(self, index: int) -> int:
        return super().raw_bytes(index) if index in self.sources else 0

    @property
    def fits_rows(self) -> bool:
        return not self.drift

    def evaluate(self, snapshot: Snapshot) -> dict[str, float | Mean]:
        return self.judge(self._without_drift(snapshot) if self.drift else snapshot)

    def judge(self, snapshot: Snapshot) -> dict[str, float | Mean]:
        """`evaluate`, for dictionaries that face the data as it was at time zero."""
        return super().evaluate(snapshot)

    def _without_drift(self, snapshot: Snapshot) -> Snapshot:
        """Turning dictionaries back changes no metric that turning the data forward would not."""

        def turn_back(state: dict[str, Any], time: float) -> dict[str, Any]:
            rest = {name: value for name, value in state.items() if name != CLOCK}
            return {**rest, "dictionary": turned(state["dictionary"], -self.drift * time)}

        now, centralized = max(s[CLOCK] for s in snapshot.states.values()), snapshot.centralized
        return replace(
            snapshot,
            states={index: turn_back(state, now) for index, state in snapshot.states.items()},
            down={index: turn_back(state, now) for index, state in snapshot.down.items()},
            centralized=centralized and turn_back(centralized, centralized[CLOCK]),
        )
