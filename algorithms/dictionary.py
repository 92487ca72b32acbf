"""The base of methods that learn the sparse model only, and have its keys as their own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field

import netsim
from algorithms.coding.coders import Coder
from algorithms.coding.codes import Codes
from algorithms.coding.omp import PURSUITS
from algorithms.common.learner import Learner
from algorithms.models.model import Model
from algorithms.models.sparse import Atoms, PursuitKey, Sparse, Sparsity
from algorithms.models.sums import Parameters
from algorithms.schemes.scheme import shipped_keys
from algorithms.schemes.ship import Ship, cheapest
from algorithms.tasks.representation import Representation
from netsim import Topology


class SparseKeys(Learner if TYPE_CHECKING else netsim.Config):  # type: ignore[misc]
    """Put it first among a learner's bases, and these keys take the place of a `model` block."""

    atoms: Atoms
    sparsity: Sparsity = 3
    pursuit: PursuitKey = "omp"

    def pursue(self, samples: np.ndarray, atoms: np.ndarray) -> Codes:
        """Code each sample with `sparsity` unit atoms. Scores and baselines use it too."""
        return PURSUITS[self.pursuit](samples, atoms, self.sparsity)

    def has_own_pursuit(self) -> bool:
        """Whether a subclass has overridden `pursue`."""
        return type(self).pursue is not SparseKeys.pursue

    def _model(self) -> Model:
        model = _sparse(self.atoms, self.sparsity, self.pursuit)
        return _OwnPursuit(**dict(model), pursue=self.pursue) if self.has_own_pursuit() else model

    model: ClassVar = property(_model)
    """The sparse model with these keys."""

    def check_model(self, dim: int) -> None:
        """The model's keys are the method's own."""
        self.model.check(dim)

    def shipping(self, budget: int | None) -> netsim.Algorithm:
        return Ship(budget=budget, **shipped_keys(self))

    def remarks(self, topology: Topology, task: Any) -> list[str]:
        """Which method is cheapest, where those that are made to be could take its place."""
        if self.task is not Representation or topology.directed or topology.changes:
            return super().remarks(topology, task)
        return cheapest(self.model, topology, task)


class DictionaryLearner(SparseKeys, Learner):
    """The base of a method of your own for the sparse model. Write `iterate`.

    Starting, restarting and recording are done for you. All that a site carries from one iteration
    to the next is an attribute of one `state`: `dictionary`, of shape (atoms, dim); `done`, the
    iterations so far; and what `start` and `begin` add. After a crash, what is neither `shared` nor
    `kept` starts afresh.

    Attributes:
        shared: The attributes that a restarted site gets from a neighbour. They are sent as a dict
            or, for a single string, as the bare value. With None, no neighbour is asked.
        kept: The attributes that it takes from its own storage. They are stored without a copy, so
            a change in place is kept at once.
        in_place: Whether `iterate` may change the entries of `state.dictionary`. If it only ever
            puts a new array there, the last one needs no copy.
    """


@functools.cache
def _sparse(atoms: int, sparsity: int, pursuit: Any) -> Sparse:
    return Sparse(atoms=atoms, sparsity=sparsity, pursuit=pursuit)


class _OwnPursuit(Sparse):
    """The model of a subclass that overrides `pursue`."""

    pursue: Callable[[np.ndarray, np.ndarray], Codes] = Field(exclude=True)

    def encode(self, rows: np.ndarray, parameters: Parameters) -> Codes:
        return self.pursue(rows, parameters.directions)

    def coder(self, parameters: Parameters, **options: Any) -> Coder:
        return Model.coder(self, parameters, **options)
