"""The task of classifying samples by their codes in one common dictionary."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

import netsim
from algorithms.tasks import detection
from algorithms.tasks.online import Online
from netsim import Chart, InputError, Mean, Result, Setting, Snapshot

if TYPE_CHECKING:
    from pandas import DataFrame


class Discrimination(Online):
    """Sites record a `classifier` too, and each is tested on all sites' held-out samples."""

    headline: ClassVar[str] = "accuracy"
    adapts = False  # the classifier is of the dictionary as it is

    def __init__(self, data: netsim.Data, algorithm: Any, setting: Setting) -> None:
        super().__init__(data, algorithm, setting)
        if self.data.held_out_labels is None or len(self.data.classes) < 2:
            raise InputError(
                f"{algorithm.kind} learns to classify, so it needs labels of two classes or more; "
                "kinds digits and mnist have them, and kind file can read them",
                "data",
            )
        self._labels = np.concatenate([self.data.held_out_labels[i] for i in setting.hosted])
        self._samples = np.concatenate([self.data.held_out[i] for i in setting.hosted])
        self._for_curves = setting.rng("curve").permutation(len(self._labels))

    @property
    def fits_rows(self) -> bool:
        return False  # its atoms serve the classifier

    def judge(self, snapshot: Snapshot) -> dict[str, float | Mean]:
        most = None if snapshot.final else self.setting.evaluation.samples
        tested = self._for_curves[:most]
        states = [snapshot.states[index] for index in snapshot.scored]
        if snapshot.baseline == "centralized":  # it shows one state at every site
            states = states[:1]
        predictions = [
            self.algorithm.predict(self._samples[tested], state["dictionary"], state["classifier"])
            for state in states
        ]
        scores = detection.score(predictions, self._labels[tested], len(self.data.classes))
        return {**scores, **super().judge(snapshot)}

    def summarize(self, metrics: dict[str, Any]) -> dict[str, float]:
        return detection.by_class(super().summarize(metrics), self.data.classes)

    def arrays(self, states: Sequence[dict[str, Any] | None]) -> dict[str, np.ndarray]:
        arrays = super().arrays(states)
        if "classifier" in arrays:
            arrays["classifiers"] = arrays.pop("classifier")
        return {**arrays, "classes": np.array(self.data.classes)}

    @classmethod
    def figures(cls, result: Result) -> Iterable[Chart]:
        yield from detection.charts(result)
        yield from super().figures(result)

    @classmethod
    def sweep_figures(cls, runs: DataFrame, varied: Sequence[str]) -> Iterable[Chart]:
        yield from detection.sweep_charts(runs, varied)
        yield from super().sweep_figures(runs, varied)
