"""Classifying with dictionaries that sites learn together, as a scikit-learn classifier."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any, Self

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from algorithms.use.network_estimator import (
    ModelChoice,
    NetworkEstimator,
    Settings,
    as_block,
    loaded,
    parameters_of,
    sizes_of,
)
from algorithms.use.trained import Trained
from netsim import InputError, Result


class DistributedDictionaryClassifier(ClassifierMixin, NetworkEstimator):  # type: ignore[misc]
    """Learn to classify on an emulated network of sites, each with labelled rows of its own.

    Parameters
    ----------
    n_components : int, optional
        The number of atoms, for each class under per_class; by default that of features, or
        for pca a quarter of it.
    sparsity : int, optional
        For per_class, the most atoms in a code; by default 3, or fewer if there is no room.
    model : str, dict or Model, optional
        For per_class, what is learned for each class, as for `DistributedDictionaryLearning`.
    algorithm : str or dict
        "per_class", "d4l", or a block of either without `atoms` and `sparsity`. Here per_class
        has `learner: lean_ksvd`, or with a `model` `learner: tree`, unless its block has another.
    max_iter, n_sites, random_state : int or None
        As for `DistributedDictionaryLearning`.
    topology, links, faults, center : various
        As for `DistributedDictionaryLearning`.
    epsilon : float, optional
        As for `DistributedDictionaryLearning`. A row's label is protected with it.
    classes : array, optional
        All labels that may occur. `epsilon` needs them, since those found in `y` give rows away.

    Attributes
    ----------
    classes_ : ndarray
        The labels. Those of a stored run are text.
    components_, site_components_, site_ids_, traffic_, result_
        As for `DistributedDictionaryLearning`. Under per_class, the classes' atoms follow one
        another. `fit` holds nothing out, so the metrics in `result_` are of training rows.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        sparsity: int | None = None,
        model: ModelChoice = None,
        algorithm: str | Settings = "per_class",
        max_iter: int | None = None,
        topology: str | Settings | nx.Graph = "complete",
        n_sites: int | None = None,
        links: Settings | None = None,
        faults: list[Settings] | None = None,
        random_state: int | np.random.RandomState | None = None,
        center: bool = False,
        epsilon: float | None = None,
        classes: Collection[Any] | None = None,
    ) -> None:
        self.n_components = n_components
        self.sparsity = sparsity
        self.model = model
        self.algorithm = algorithm
        self.max_iter = max_iter
        self.topology = topology
        self.n_sites = n_sites
        self.links = links
        self.faults = faults
        self.random_state = random_state
        self.center = center
        self.epsilon = epsilon
        self.classes = classes

    def fit(self, X: ArrayLike, y: ArrayLike, sites: ArrayLike | None = None) -> Self:
        """`sites` names the site that holds each row. Without it, rows are dealt out evenly."""
        rows, labels = validate_data(self, X, y, dtype=np.float64, order="C", ensure_min_features=2)
        check_classification_targets(labels)
        if self.classes is None and self.epsilon is not None:
            raise InputError(
                "give these with `epsilon`; those in y would give rows away", "classes"
            )
        classes = np.unique(labels if self.classes is None else [*self.classes])
        if len(strange := np.setdiff1d(labels, classes)):
            raise InputError(f"has the label {strange.item(0)!r}, which is not in `classes`", "y")
        if len(classes) < 2:
            raise InputError("has only one class, so there is nothing to tell apart", "y")
        self._run(
            self._algorithm(rows.shape[1]), rows, sites, np.searchsorted(classes, labels), classes
        )
        self.classes_ = classes
        return self._pass_on_warnings()

    @classmethod
    def from_result(cls, run: Result | str | os.PathLike, trust: bool = False) -> Self:
        """A fitted classifier from a result or its folder. `trust` lets it import a model."""
        result = loaded(run)
        trained = Trained.of(result, trust)
        trained.check_classifies()
        algorithm = learner = dict(trained.learner)
        if "learner" in trained.algorithm:
            algorithm = {"rule": "joint", **trained.algorithm, "learner": learner}
        classifier = cls(algorithm=algorithm, **sizes_of(learner), **parameters_of(result))
        classifier.classes_ = result.arrays["classes"]
        return classifier._adopt(result, trained)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each row's class."""
        best = self._class_scores(X).argmax(axis=1)
        return self.classes_[best]

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """A column for each class: minus its squared residual, or for d4l its log-odds.

        For two classes it is one number a row, positive for the second.
        """
        scores = self._class_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def _class_scores(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "components_")
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        self._warn_if_unprepared(rows)
        return self._trained.class_scores(self._centred(rows))

    def _algorithm(self, dim: int) -> dict[str, Any]:
        block = as_block(self.algorithm)
        # With as many directions as features in a code, every class would explain every row.
        atoms = self.n_components or (max(1, dim // 4) if self.model == "pca" else dim)
        sparsity = min(3, atoms, dim - 1) if self.sparsity is None else self.sparsity
        if (kind := block.get("kind")) == "d4l":
            return self._sized(block, atoms, sparsity)
        if kind != "per_class":
            raise InputError(f"should be per_class or d4l, not {kind!r}", "algorithm")
        learner = "lean_ksvd" if self.model is None else "tree"
        learner = learner if self.epsilon is None else "private"
        block = {"learner": learner} | block
        return block | {"learner": self._sized(as_block(block["learner"]), atoms, sparsity)}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on blobs in a plane, which are not sparse
        return tags
