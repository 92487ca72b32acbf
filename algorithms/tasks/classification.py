"""The task of classifying by minimum residual, with a dictionary for each class."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

import netsim
from algorithms.coding.atoms import disagreement, distance, unit
from algorithms.coding.coders import BLOCK
from algorithms.data.rows import AsFloats, Rows
from algorithms.data.samples import Samples
from algorithms.models.classes import class_errors
from algorithms.models.sums import Parameters
from algorithms.tasks import detection, pictures
from algorithms.tasks.doubts import JUDGED, ROWS, doubts, worse_classifier, worse_than_means
from algorithms.tasks.meanings import MEANINGS
from algorithms.tasks.representation import for_curves
from netsim import Chart, InputError, Mean, Result, Setting, Snapshot
from netsim.protocols import Guarantee

if TYPE_CHECKING:
    from pandas import DataFrame

Recorded = Mapping[str, Any]


def of_class(label: int, arrays: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """A class's directions, and any usage, by the names under which sites record them."""
    return dict(zip((f"dictionary.{label}", f"usage.{label}"), arrays, strict=False))


class Classification(netsim.Task):
    """`site.data` has an item for each class: what the learner's task gives it of that class."""

    headline: ClassVar[str] = "accuracy"
    higher_is_better: ClassVar[frozenset[str]] = frozenset({"accuracy", *detection.MEASURES})
    meanings = MEANINGS
    data: Samples

    def __init__(self, data: netsim.Data, algorithm: Any, setting: Setting) -> None:
        if not isinstance(data, Samples) or data.labels is None:
            raise InputError(
                "per_class needs data with labels, such as mnist, digits or a labelled file", "data"
            )
        if not (setting.evaluation.holdout or any(map(len, (data.held_out_labels or {}).values()))):
            raise InputError(
                "per_class is judged on held-out samples, so this can't be 0",
                "evaluation",
                "holdout",
            )
        if getattr(data, "drift", 0):
            raise InputError(
                "per_class learns the classes in turn, so it can't follow a drift", "data", "drift"
            )
        super().__init__(data, algorithm, setting)
        self.learner = learner = algorithm.learner
        self.parts = [
            learner.task(_only(data, label), learner, setting) for label in range(len(data.classes))
        ]

    @cached_property
    def whole(self) -> Any:
        """The learner's task on all classes together."""
        return self.learner.task(self.data, self.learner, self.setting)

    def guarantee(self) -> Guarantee | None:
        return self.algorithm.guarantee() and self.whole.guarantee()

    def site_data(self, index: int) -> list[Any]:
        return [part.site_data(index) for part in self.parts]

    def pooled_data(self) -> list[Any]:
        return [part.pooled_data() for part in self.parts]

    def memory(self) -> float:
        """Of classifying: the Gram matrix of all classes' atoms, and a block of codes."""
        atoms = len(self.parts) * self.learner.model.size
        return 8 * atoms * (atoms + 2 * BLOCK)

    def evaluate(self, snapshot: Snapshot) -> dict[str, float | Mean]:
        atoms = {index: self._joined(state) for index, state in snapshot.states.items()}
        if not all(np.isfinite(own).all() for own in atoms.values()):
            return {"accuracy": np.nan}
        # The centralized baseline shows the same dictionaries at every site.
        distinct = {tuple(map(id, snapshot.states[i].values())): i for i in snapshot.scored}
        scored = [unit(atoms[index]) for index in distinct.values()]
        samples, labels = self._held_out
        if not snapshot.final:
            rows = for_curves(self.setting, len(samples))
            samples, labels = samples[rows], labels[rows]
        predictions = [self._classify(samples, snapshot.states[i]) for i in distinct.values()]
        found: dict[str, float | Mean] = {**detection.score(predictions, labels, len(self.parts))}
        found["disagreement"] = disagreement(list(atoms.values()))
        if snapshot.centralized:
            centralized = unit(self._joined(snapshot.centralized))
            found["distance_to_centralized"] = max(distance(centralized, own) for own in scored)
        return found | super().evaluate(snapshot)

    def summarize(self, metrics: dict[str, Any]) -> dict[str, float]:
        return detection.by_class(metrics, self.data.classes)

    def site_errors(self, index: int, state: Recorded) -> dict[str, Mean]:
        """The share of samples that are classified wrongly."""
        (samples, labels), hosted = self._held_out, self.setting.hosted
        own = np.repeat(hosted, [len(self.data.held_out[site]) for site in hosted]) == index
        wrong = self._classify(samples, state) != labels
        kinds = {"own": wrong[own], "others": wrong[~own]}
        return {name: Mean(errors.sum(), len(errors)) for name, errors in kinds.items()}

    def _classify(self, samples: np.ndarray, state: Recorded) -> np.ndarray:
        """Among the classes that it has come to."""
        known, usage = [c for c in self._labels if f"dictionary.{c}" in state], self._usage(state)
        classes = [Parameters(unit(state[f"dictionary.{c}"]), usage[c]) for c in known]
        errors = class_errors(samples, self.learner.model, classes, self.algorithm.rule)
        return np.array(known)[errors.argmin(axis=1)]

    def _joined(self, state: Recorded, missing: float = 0) -> np.ndarray:
        """All classes' atoms, with `missing` for those of a class that is yet to come."""
        nothing = np.full((self.learner.model.size, self.data.dim), missing)
        return np.concatenate([state.get(f"dictionary.{c}", nothing) for c in self._labels])

    def _usage(self, state: Recorded) -> np.ndarray:
        """Each class's, in a row."""
        model = self.learner.model
        nothing = np.zeros(model.tallies and model.size + model.tallies)
        return np.array([state.get(f"usage.{c}", nothing) for c in self._labels])

    @property
    def _labels(self) -> range:
        return range(len(self.parts))

    @cached_property
    def _held_out(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.data.held_out_labels is not None
        return (
            np.concatenate([self.data.held_out[index] for index in self.setting.hosted]),
            np.concatenate([self.data.held_out_labels[index] for index in self.setting.hosted]),
        )

    def arrays(self, states: Sequence[dict[str, Any] | None]) -> dict[str, np.ndarray]:
        shape, usage = self.data.image_shape, np.array([self._usage(own or {}) for own in states])
        return {
            "dictionaries": np.array([self._joined(state or {}, np.nan) for state in states]),
            **({"usage": usage} if usage.size else {}),
            **self.data.preparation.arrays(),
            "atom_class": np.repeat(self._labels, self.learner.model.size),
            "classes": np.array(self.data.classes),
            **({"image_shape": np.array(shape)} if shape else {}),
        }

    def doubts(self, arrays: Mapping[str, np.ndarray], sites: Sequence[int]) -> Iterable[str]:
        """Those of the first class that has any, or else those of all classes together."""
        model, setting = self.learner.model, self.setting
        atoms = arrays["dictionaries"].reshape(-1, len(self.parts), model.size, self.data.dim)
        usage = arrays.get("usage", np.zeros((*atoms.shape[:2], 0)))
        finished = [list(map(Parameters, atoms[index], usage[index])) for index in sites]
        for name, part, *own in zip(self.data.classes, self.parts, *finished, strict=True):
            if found := list(doubts(model, own, part.data, setting, part.fits_rows, True)):
                return [f"for class {name}, {doubt}" for doubt in found]
        tried = setting.rng("doubts").permutation(len(self._held_out[0]))[:ROWS]
        samples, labels = (own[tried] for own in self._held_out)

        def wrong(classes: Sequence[Parameters]) -> np.ndarray:
            classes = [own._replace(directions=unit(own.directions)) for own in classes]
            return class_errors(samples, model, classes, self.algorithm.rule).argmin(1) != labels

        classes = [part.data for part in self.parts]
        found = list(worse_classifier(model, finished[:JUDGED], classes, wrong, setting))
        return found or worse_than_means(wrong(finished[0]), samples, labels, classes, setting)

    @classmethod
    def figures(cls, result: Result) -> Iterable[Chart]:
        return [*detection.charts(result), *pictures.atom_charts(result)]

    @classmethod
    def sweep_figures(cls, runs: DataFrame, varied: Sequence[str]) -> Iterable[Chart]:
        return detection.sweep_charts(runs, varied)


def _only(data: Samples, label: int) -> Samples:
    """The samples of one class."""
    labels: Any = data.labels

    def keep(rows: Callable[[int], Rows], labels: Any) -> AsFloats:
        return AsFloats({index: rows(index).take(own == label) for index, own in labels.items()})

    return replace(
        data,
        local=keep(data.rows, data.labels),
        held_out=keep(data.held_out_rows, data.held_out_labels),
        persons=data.persons and {i: own[labels[i] == label] for i, own in data.persons.items()},
        labels=None,
        held_out_labels=None,
    )
