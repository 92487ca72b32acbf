"""What a model implements, so that every scheme can learn it and every command can use it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from algorithms.coding.atoms import unit, usable_or
from algorithms.coding.coders import Coder
from algorithms.coding.codes import Codes
from algorithms.data.rows import Rows
from algorithms.models.batches import OVERSHOOT, by_energy, evenly
from algorithms.models.bounded import Bounds
from algorithms.models.sums import Parameters, Sums
from netsim import Plugin

ADAPTING_STEPS = 60
HELD = 1000  # rows that a shared model counts for in adapting, at a strength of 1
REFILLS, SETTLED = 30, 0.99  # a gap is filled so often, or until this share of the error is left
INERTIA = 0.3  # the share of the average usage that shortens every step in adapting


class Model(Plugin):
    """What is learned: the `model` block of a scheme. A subclass's fields are its keys.

    A model explains each row as a weighted sum of some of its directions. Write `size` and
    `encode`; the rest has defaults.

    Attributes:
        scale_free: Whether twice a row has twice its code. If so, a scheme may draw rows in
            proportion to their energy.
        interchangeable: Whether any one direction may be replaced by any vector. If so, a scheme
            may replace the least needed with others that it finds in the data.
        one_sum: The longest row for which one `step` from all sites' `sums` is the answer.
    """

    family: ClassVar[str] = "models"
    scale_free: ClassVar[bool] = False
    interchangeable: ClassVar[bool] = False
    one_sum: ClassVar[int] = 0

    @property
    def size(self) -> int:
        """How many directions it has."""
        raise NotImplementedError

    @property
    def tallies(self) -> int:
        """How many further totals, such as counts of rows, follow the directions' in a usage.

        If there are any, the usage travels and is stored with the directions, for `encode` to read.
        Only its ratios mean anything, since schemes average it. It is all zeros at the start.
        """
        return 0

    @property
    def batch(self) -> int:
        """How many rows make one step, where a scheme takes steps on some of them."""
        return 250

    def check(self, dim: int) -> None:
        """Raise `InputError` if its keys don't suit rows of this length."""

    def start(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """The first directions, from no data. A row is a flattened cut of this shape."""
        return self.project(rng.normal(size=(self.size, math.prod(shape))))

    def encode(self, rows: np.ndarray, parameters: Parameters) -> Codes:
        """Each row's directions and their coefficients. NaN in a row is a missing entry."""
        raise NotImplementedError

    def pull(self, codes: Codes) -> Sums:
        """What these rows ask of each direction. `Sums.move` must be a safe step on a few rows."""
        return Sums(*codes.pull())

    def project(self, directions: np.ndarray) -> np.ndarray:
        """The nearest directions that it allows, at unit length. They may come at any length."""
        return unit(directions)

    def settled(self, target: np.ndarray, before: np.ndarray) -> np.ndarray:
        """`project` of `target`, in which a row that has no direction stays as it was `before`."""
        return usable_or(self.project(usable_or(target, before)), before)

    def sums(self, codes: Codes) -> Sums:
        """What `step` needs, where a scheme adds it up over all sites. It may have more rows."""
        return self.pull(codes)

    def step(self, parameters: Parameters, sums: Sums) -> Parameters:
        """Where all sites' `sums` lead. The scheme then applies `project`."""
        return Parameters(parameters.directions + sums.move(), sums.usage)

    def split(self, parameters: Parameters, rng: np.random.Generator) -> Parameters:
        """With rarely used directions moved beside busy ones, judged by the usage alone.

        Schemes call it early in a run, with the same `rng` at every site.
        """
        return parameters

    def for_rows(self, count: int) -> Model:
        """The same model, made smaller if so few rows would learn it better that way."""
        return self

    def sized_as(self, parameters: Parameters) -> Model:
        """The same model, at the size of parameters that come from `for_rows`."""
        return self

    def adapted(
        self, rows: Rows, shared: Parameters, strength: float, rng: np.random.Generator
    ) -> Parameters:
        """`shared`, refined on one site's rows.

        Each direction is pulled back to where it was, at a `strength` of 1 as hard as `HELD` rows
        pull the average one. The result is the mean of the later half of the steps.
        """
        model, (directions, usage) = self.thorough(), shared
        later, draw = 0 * directions, by_energy if self.scale_free else evenly
        for step, (batch, weight) in enumerate(draw(rows, ADAPTING_STEPS, self.batch, rng)):
            codes = model.encode(batch, Parameters(directions, usage))
            pull, used = (weight * sums for sums in model.pull(codes))
            usage = (usage + used) / 2 if step else used
            typical = usage[: len(pull)].mean()
            anchor = typical * strength * HELD / len(rows)
            pull += anchor * (shared.directions - directions)
            move = Sums(pull, usage + OVERSHOOT * anchor + INERTIA * typical).move()
            directions = self.settled(directions + OVERSHOOT * move, directions)
            if 2 * step >= ADAPTING_STEPS:
                later += directions
        return Parameters(self.settled(later, directions), usage[: len(shared.usage)])

    def beside(self, adapted: Parameters, alone: Parameters) -> Parameters:
        """What a site keeps of its adapted model and of the one that it learned alone."""
        return adapted

    def polished(self, rows: Rows, parameters: Parameters, rng: np.random.Generator) -> Parameters:
        """What a lone site makes of its stochastic steps' result, with all its rows at hand."""
        return parameters

    def thorough(self, progress: float = 1) -> Model:
        """The same model with its most careful coder, for schemes that see each row few times.

        `progress` goes from 0 to 1 in a run that starts from nothing.
        """
        return self

    def bounds(self, clip: float, rows_per_person: int) -> Bounds | None:
        """Sums that one person moves by at most 1. Without them, `private` refuses the model."""
        return None

    def coder(
        self, parameters: Parameters, *, center: bool = False, noise: float | None = None
    ) -> Coder:
        """What codes, restores and scores new rows. `noise` is the deviation of theirs, if known.

        With `center`, each row's own mean is fitted beside its code.
        """
        return ModelCoder(
            atoms=parameters.directions, center=center, model=self, usage=parameters.usage
        )


@dataclass(frozen=True, kw_only=True)
class ModelCoder(Coder):
    """Codes rows as the model does while it learns."""

    model: Model
    usage: np.ndarray

    def __str__(self) -> str:
        return f"the model {self.model.kind}"

    def _solve(self, rows: np.ndarray) -> np.ndarray:
        """A model may take a gap for zero, and a row's level is not the mean of what is known.

        So gaps are filled with the fit and the row is coded again, while that fits the rest better.
        """
        codes, open_rows = self._encoded(rows), np.flatnonzero(np.isnan(rows).any(axis=1))
        for _ in range(REFILLS):
            if not len(some := rows[open_rows]):
                break
            fits = self._levelled(some, codes[open_rows] @ self.atoms)
            again = self._encoded(self._centred(np.where(np.isnan(some), fits, some)))
            left = np.nansum((some - self._levelled(some, again @ self.atoms)) ** 2, axis=1)
            better = left < SETTLED * np.nansum((some - fits) ** 2, axis=1)
            open_rows = open_rows[better]
            codes[open_rows] = again[better]
        return codes

    def _encoded(self, rows: np.ndarray) -> np.ndarray:
        return self.model.encode(rows, Parameters(self.atoms, self.usage)).dense()
