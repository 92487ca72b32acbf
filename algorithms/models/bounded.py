"""A site's evidence on all atoms, bounded so that one row or person moves it by at most 1."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np

from algorithms.coding import compiled
from algorithms.coding.atoms import unit
from algorithms.coding.codes import Codes
from algorithms.models.sums import Sums

# The shares of a unit of squared sensitivity. Usage only sizes the step, so it needs little.
PULL, USAGE = math.sqrt(0.95), math.sqrt(0.05)


def directions(rows: np.ndarray) -> np.ndarray:
    """Rows at unit length, with their gaps. One with an infinite entry counts as zero."""
    rows = np.asarray(rows, float)
    known = np.where(np.isnan(rows) | np.isinf(rows).any(axis=1, keepdims=True), 0, rows)
    return np.where(np.isnan(rows), np.nan, unit(known))


@dataclass(frozen=True)
class Bounds:
    """With X the codes and R the residuals, the pull is X^T R and the usage is diag(X^T X).

    Each code is scaled to length 1 and each residual cut to length `clip`, so a row adds at most
    `clip` to the pull and 1 to the usage. The pulls of b rows point in different directions and
    add up to about sqrt(b) times one, so that is where a person's is cut, for b `rows_per_person`.

    Attributes:
        clip: The scheme's key of that name.
        rows_per_person: The most rows that one person counts for.
        final: Whether these are the model's own `sums`, from which one `step` is the answer.
    """

    final: ClassVar[bool] = False

    clip: float
    rows_per_person: int = 1

    @property
    def pull(self) -> float:
        """How much pull one unit in `sums` stands for."""
        return self.clip * math.sqrt(self.rows_per_person) / PULL

    @property
    def usage(self) -> float:
        """The same for usage."""
        return self.rows_per_person / USAGE

    def entries(self, size: int, dim: int) -> int:
        """How many numbers `sums` gives, for so many directions of this length."""
        return size * (dim + 1)

    def sums(self, codes: Codes, persons: np.ndarray | None = None) -> np.ndarray:
        """Each atom's pull, then its usage, as a row. `persons` numbers the owner of each code."""
        kernels, weights = compiled(), np.where(codes.chosen < 0, 0, codes.coefficients)
        weights = _finite(weights / np.maximum(_lengths(weights), 1e-100)[:, None])
        residual = _finite(codes.residual * _cut(_lengths(codes.residual), self.clip)[:, None])
        starts, rows, weights = kernels.by_atom(codes.chosen, weights, len(codes.atoms))
        if persons is not None:
            most = self.clip * math.sqrt(self.rows_per_person)
            lengths = _pull_lengths(starts, rows, weights, residual, persons)
            residual *= _cut(lengths, most)[persons, None]
        pull, usage = kernels.pull(residual, starts, rows, weights)
        if persons is not None:
            counted = _cut(np.bincount(persons), self.rows_per_person)[persons[rows]]
            usage = kernels.pull(residual, starts, rows, weights * np.sqrt(counted))[1]
        return np.concatenate([pull / self.pull, usage[:, None] / self.usage], axis=1)

    def split(self, sums: np.ndarray) -> Sums:
        """The pull and the usage that a total of `sums` stands for."""
        return Sums(sums[:, :-1] * self.pull, sums[:, -1] * self.usage)


class Group(NamedTuple):
    """Rows of one class, whose bounded sums count with this weight."""

    label: int
    weight: float
    rows: np.ndarray
    persons: np.ndarray | None  # a number from 0 up for each row


def groups(classes: list[Any]) -> Iterator[Group]:
    """Each class's rows, at unit length, divided by how many classes their `persons` have rows in.

    A person has one bound for all classes, and so counts for less in each.
    """
    names = [getattr(rows, "persons", None) for rows in classes]
    named = [np.unique(own) for own in names if own is not None]
    everyone, counts = np.unique_counts(np.concatenate(named or [np.zeros(0)]))
    for label, (data, own) in enumerate(zip(classes, names, strict=True)):
        rows = directions(data)
        if own is None:
            yield Group(label, 1, rows, None)
            continue
        spread = counts[np.searchsorted(everyone, own)]
        for count in {1, *spread.tolist()}:
            persons = np.unique_inverse(own[spread == count])[1]
            yield Group(label, count**-0.5, rows[spread == count], persons)


def _pull_lengths(
    starts: np.ndarray,
    coded: np.ndarray,
    weights: np.ndarray,
    residual: np.ndarray,
    persons: np.ndarray,
) -> np.ndarray:
    """The norm of each person's own pull, found an atom at a time."""
    from scipy.sparse import csr_array

    squares = np.zeros(persons.max(initial=-1) + 1)
    for first, end in pairwise(starts):
        rows = coded[first:end]
        users, places = np.unique(persons[rows], return_inverse=True)
        own = csr_array((weights[first:end], (places, rows)), (len(users), len(residual)))
        squares[users] += ((own @ residual) ** 2).sum(axis=1)
    return np.sqrt(squares)


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(rows, rows))


def _cut(lengths: np.ndarray, most: float) -> np.ndarray:
    """The factors that bring each length down to `most`."""
    return most / np.maximum(lengths, most)


def _finite(array: np.ndarray) -> np.ndarray:
    """The bound must hold for any dictionary, even one that makes a code overflow."""
    return np.where(np.isfinite(array), array, 0)
