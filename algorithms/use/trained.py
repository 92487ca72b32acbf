"""What a run learned, taken from its result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from algorithms.coding.atoms import central, unit
from algorithms.coding.coders import Coder, Features, Lasso, Pursuit
from algorithms.models.classes import class_errors
from algorithms.models.model import Model
from algorithms.models.sparse import Sparse
from algorithms.models.sums import Parameters
from algorithms.review.d4l import D4L, class_scores
from algorithms.use.cosine import cosine_atoms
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
    """One site's parameters, with its classifier or its atoms' classes if it has them."""

    model: Model
    atoms: np.ndarray
    usage: np.ndarray  # as the model stores it; with classes, a row for each
    algorithm: Mapping[str, Any]  # the scenario's block
    classes: np.ndarray | None = None
    atom_class: np.ndarray | None = None
    classifier: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        result: Result,
        trust: bool = False,
        model: Model | None = None,
        site: str | None = None,
    ) -> Self:
        """The model that `site` adapted, or else that of the live site nearest to their mean.

        Only with `trust` is a model imported from the file or module that the result names. A
        caller that has the run's `model` can give that instead.
        """
        arrays, algorithm = result.arrays, result.scenario["algorithm"]
        if "dictionaries" not in arrays:
            raise InputError(f"this run of {result.algorithm} holds no dictionaries")
        dictionaries = arrays["dictionaries"]
        model = model or _model_in(
            algorithm.get("learner", algorithm), dictionaries.shape[1], trust
        )
        if site is not None:
            return cls(model, *_adapted(arrays, site), algorithm)
        whole = np.isfinite(dictionaries).all(axis=(1, 2)) & dictionaries.any(axis=(1, 2))
        if not len(usable := np.flatnonzero(arrays["alive"] & whole)):
            raise RunError(f"no live site has a dictionary; the run is {result.status}")
        atoms = central(dictionaries[usable])
        place = next(index for index in usable if np.array_equal(dictionaries[index], atoms))
        classifier = arrays["classifiers"][place] if "classifiers" in arrays else None
        return cls(
            model,
            unit(atoms) if classifier is None else atoms,  # it was trained on these lengths
            arrays["usage"][place] if "usage" in arrays else np.zeros(0),
            algorithm,
            arrays.get("classes"),
            arrays.get("atom_class"),
            classifier,
        )

    @classmethod
    def cosine(cls, shape: tuple[int, ...]) -> Self:
        """The fixed dictionary for cuts of this shape."""
        atoms = cosine_atoms(shape)
        model = Sparse(atoms=len(atoms), sparsity=min(3, len(atoms)))
        return cls(model, atoms, np.zeros(0), {"kind": "cosine"})

    @property
    def parameters(self) -> Parameters:
        return Parameters(self.atoms, self.usage)

    @property
    def learner(self) -> Mapping[str, Any]:
        """The block of the method that learned the model."""
        return self.algorithm.get("learner", self.algorithm)

    def coder(
        self, coding: Coding | None = None, center: bool = False, noise: float | None = None
    ) -> Coder:
        """The one with which the run was judged, but for what `coding` says."""
        coding = coding or Coding()
        if self.atom_class is not None and not self.model.interchangeable:
            raise InputError(
                f"this run has a {self.model.kind} for each class, so it only classifies"
            )
        own = self.model.coder(self.parameters, center=center, noise=noise)
        if not isinstance(own, Pursuit):
            for key in coding.model_dump(exclude_none=True):
                raise InputError(
                    f"the model {self.model.kind} has one way to code, and no such choice", key
                )
            return own
        if coding.coder == "lasso":
            return Lasso(
                atoms=self.atoms, center=center, penalty=coding.penalty, nonnegative=own.nonnegative
            )
        if self.classifier is not None and {coding.coder, coding.max_error, noise} == {None}:
            d4l = D4L(**{key: self.algorithm[key] for key in ("atoms", "l1", "l2", "coding_steps")})
            return Features(atoms=self.atoms, center=center, code=d4l.code)
        return replace(
            own,
            kind=coding.coder or own.kind,
            sparsity=coding.sparsity or own.sparsity,
            max_error=own.max_error if coding.max_error is None else coding.max_error,
        )

    def class_scores(self, rows: np.ndarray) -> np.ndarray:
        """A column for each of `classes`, highest for the class that the run would pick."""
        if self.classifier is not None:
            return class_scores(self.coder().encode(rows), self.classifier)
        self.check_classifies()
        directions = np.split(self.atoms, len(np.asarray(self.classes)))
        classes = list(map(Parameters, directions, self.usage.reshape(len(directions), -1)))
        return -class_errors(rows, self.model, classes, self.algorithm.get("rule", "joint"))

    def check_classifies(self) -> None:
        if self.classifier is None and self.atom_class is None:
            raise InputError(
                f"this run of {self.algorithm['kind']} learned no classes; per_class and d4l do"
            )


def _adapted(arrays: Mapping[str, np.ndarray], site: str) -> Parameters:
    names = [str(own) for own in arrays["site_ids"] if f"adapted.{own}.dictionary" in arrays]
    if not names:
        raise InputError(
            "this result has no adapted.npz; a run makes one with `adapt: true`", "--site"
        )
    if site not in names:
        some = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
        raise InputError(f"no site {site!r} has an adapted model; these do: {some}", "--site")
    return Parameters(
        arrays[f"adapted.{site}.dictionary"], arrays.get(f"adapted.{site}.usage", np.zeros(0))
    )


def _model_in(learner: Mapping[str, Any], atoms: int, trust: bool) -> Model:
    """A method without a `model` block has the sparse model's keys among its own."""
    if "model" in learner:
        return Model.parse_stored(learner["model"], trust)
    keys = {key: learner[key] for key in ("atoms", "sparsity", "pursuit") if key in learner}
    return Sparse.parse({"atoms": atoms} | keys)
