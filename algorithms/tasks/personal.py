"""Representation, for a method that must know whose each row is."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from algorithms.tasks.representation import Representation
from algorithms.tasks.shaped import ShapedArray
from netsim import InputError
from netsim.protocols import Guarantee

CUTS = 64  # how many of an individual's cuts count, unless `rows_per_person` says


class PersonalRows(ShapedArray):
    """A site's samples, which baselines take for a plain array."""

    persons: np.ndarray | None  # each row's, by a name that holds across the site's classes
    rows_per_person: int

    def __array_finalize__(self, original: Any) -> None:
        """A site is handed a copy, which must keep them."""
        super().__array_finalize__(original)
        alike = getattr(original, "shape", None) == self.shape
        self.persons = getattr(original, "persons", None) if alike else None
        self.rows_per_person = getattr(original, "rows_per_person", 1)


class Personal(Representation):
    """Where an individual is a person or a file, `site.data.persons` says whose each row is."""

    def site_data(self, index: int) -> Any:
        if self.data.persons is None:
            return super().site_data(index)
        rows = super().site_data(index).view(PersonalRows)
        rows.persons, rows.rows_per_person = self.data.persons[index], self.rows_per_person
        return rows

    def guarantee(self) -> Guarantee:
        return self.algorithm.guarantee().model_copy(update={"unit": self.data.unit})

    @property
    def rows_per_person(self) -> int:
        """The most rows that one individual counts for. It never depends on the rows."""
        return self.algorithm.rows_per_person or (1 if self.data.persons is None else CUTS)

    @property
    def is_whole(self) -> bool:
        """Whether this process sees every site's data."""
        return len(self.setting.hosted) == len(self.setting.sites)

    @cached_property
    def units(self) -> list[int]:
        """How many individuals each site trains on."""
        if self.data.persons is None:
            return [len(self.data.rows(index)) for index in self.setting.hosted]
        return list(map(len, self._counts))

    @cached_property
    def counted_rows(self) -> int:
        """All rows, less those of each individual that are over the bound."""
        if self.data.persons is None:
            return self.training_samples
        return sum(int(np.minimum(own, self.rows_per_person).sum()) for own in self._counts)

    def check_persons(self, entries: int) -> None:
        """Raise `InputError` unless data and algorithm agree on what is protected.

        A sum has so many `entries`.
        """
        cut = self.data.preparation.window or self.data.preparation.patch
        if self.data.persons is None:
            if self.algorithm.rows_per_person:
                raise InputError("needs data.person, to say whose each row is", "rows_per_person")
        elif not (self.algorithm.rows_per_person or cut):
            raise InputError(
                "this key is required with data.person; give the rows of a typical person",
                "rows_per_person",
            )
        elif self.is_whole:
            self._check_individuals(entries)

    def _check_individuals(self, entries: int) -> None:
        """Each adds at most 1 to a total's length. With fewer than the noise adds, even after
        averaging all of a run's sums, nothing can be learned, however many rows they have."""
        guarantee, count = self.guarantee(), sum(self.units)
        if count < (fewest := math.ceil(math.sqrt(entries) / guarantee.mu)):
            raise InputError(
                f"the guarantee protects each {guarantee.unit} whole, and the "
                f"{self.training_samples:,} rows come from only {count:,}; at this epsilon the "
                f"noise on {entries:,} numbers outweighs any {fewest - 1:,} {guarantee.unit}s, so "
                "bring more of them, learn a smaller model, or raise epsilon",
                "epsilon",
            )

    @cached_property
    def _counts(self) -> list[np.ndarray]:
        """For each site, how many rows each of its individuals has."""
        return [np.unique_counts(self.data.groups(i))[1] for i in self.setting.hosted]  # type: ignore[arg-type]
