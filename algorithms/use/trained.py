"""What a run learned, taken from its result. No plug-in that the result names is imported."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from algorithms.coding.atoms import central, unit
from algorithms.coding.by_class import class_errors
from algorithms.coding.coders import Coder, Features, Lasso, Pursuit
from algorithms.review.d4l import D4L, class_scores
from netsim import Config, Count, InputError, Result, RunError


class Coding(Config):
    """A user's choice of coder. What is None is as in the run."""

    coder: Literal["omp", "ormp", "lasso"] | None = None
    sparsity: Count | None = None
    max_error: float | None = Field(None, ge=0)
    penalty: float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _fit_the_coder(self) -> Self:
        if self.coder == "lasso" and self.max_error is not None:
            raise InputError("the lasso takes a penalty, and no bound on the error", "max_error")
        if self.coder != "lasso" and self.penalty is not None:
            raise InputError("this is for the lasso, so choose that as the coder", "penalty")
        return self


@dataclass(frozen=True)
class Trained:
    """One site's dictionary, with its classifier or its atoms' classes if it has them."""

    atoms: np.ndarray
    algorithm: Mapping[str, Any]  # the scenario's block
    classes: np.ndarray | None = None
    atom_class: np.ndarray | None = None
    classifier: np.ndarray | None = None

    @classmethod
    def of(cls, result: Result) -> Self:
        """From the live site nearest to the live sites' mean."""
        arrays, algorithm = result.arrays, result.scenario["algorithm"]
        if "dictionaries" not in arrays:
            raise InputError(f"this run of {result.algorithm} holds no dictionaries")
        dictionaries = arrays["dictionaries"]
        usable = np.flatnonzero(arrays["alive"] & np.isfinite(dictionaries).all(axis=(1, 2)))
        if not len(usable):
            raise RunError(f"no live site has a dictionary; the run is {result.status}")
        atoms, classes = central(dictionaries[usable]), arrays.get("classes")
        if algorithm["kind"] == "d4l":  # its classifier was trained on atoms of these lengths
            site = next(index for index in usable if np.array_equal(dictionaries[index], atoms))
            return cls(atoms, algorithm, classes, classifier=arrays["classifiers"][site])
        return cls(unit(atoms), algorithm, classes, arrays.get("atom_class"))

    @property
    def learner(self) -> Mapping[str, Any]:
        """The block that says how samples are coded."""
        return self.algorithm.get("learner", self.algorithm)

    def coder(self, coding: Coding | None = None, center: bool = False) -> Coder:
        """The one with which the run was judged, but for what `coding` says."""
        coding = coding or Coding()
        if coding.coder == "lasso":
            return Lasso(atoms=self.atoms, center=center, penalty=coding.penalty)
        if self.classifier is not None and coding.coder is None and coding.max_error is None:
            d4l = D4L(**{key: self.algorithm[key] for key in ("atoms", "l1", "l2", "coding_steps")})
            return Features(atoms=self.atoms, center=center, code=d4l.code)
        return Pursuit(
            atoms=self.atoms,
            center=center,
            kind=coding.coder or self.learner.get("pursuit", "omp"),
            sparsity=coding.sparsity or self.learner.get("sparsity", 3),
            max_error=coding.max_error,
        )

    def class_scores(self, rows: np.ndarray) -> np.ndarray:
        """A column for each of `classes`, highest for the class that the run would pick."""
        if self.classifier is not None:
            return class_scores(self.coder().encode(rows), self.classifier)
        self.check_classifies()
        rule = self.algorithm.get("rule", "joint")
        return -class_errors(rows, self.coder(), np.asarray(self.atom_class), rule)

    def check_classifies(self) -> None:
        if self.classifier is None and self.atom_class is None:
            raise InputError(
                f"this run of {self.algorithm['kind']} learned no classes; per_class and d4l do"
            )
