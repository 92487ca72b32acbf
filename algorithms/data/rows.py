"""Samples that stay in the type that their files store, and become floats a batch at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import netsim
from algorithms.data.cuts import Cuts, in_batches, numbered
from algorithms.data.preparation import Preparation
from algorithms.data.recording import slabs

Part = np.ndarray | Cuts
AS_IT_IS = Preparation()
UNREAD_PIECE = 2**17  # bytes


@dataclass(frozen=True, eq=False)
class Rows:
    """Read-only. `rows[numbers]`, for an array or a slice, is a new array of prepared float64."""

    parts: Sequence[Part]  # at least one, each with a stored sample in every row
    preparation: Preparation
    chosen: np.ndarray | None = None  # of the parts' rows, counted straight through; None for all

    @staticmethod
    def of(rows: np.ndarray | Rows) -> Rows:
        """An array is taken as already prepared."""
        return rows if isinstance(rows, Rows) else Rows([rows], AS_IT_IS)

    @staticmethod
    def joined(several: Sequence[Rows]) -> Rows:
        """One after another. They share a preparation."""
        if len(several) == 1:
            return several[0]
        parts = [part for rows in several for part in rows.parts]
        if all(rows.chosen is None for rows in several):
            return Rows(parts, several[0].preparation)
        chosen, first = [], 0
        for rows in several:
            chosen.append(first + rows.places().astype(np.int64))
            first += sum(map(len, rows.parts))
        return Rows(parts, several[0].preparation, np.concatenate(chosen))

    def __len__(self) -> int:
        return int(self._starts[-1]) if self.chosen is None else len(self.chosen)

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self), self[:0].shape[1]

    def __getitem__(self, which: slice | np.ndarray) -> np.ndarray:
        return self.preparation.prepare(self.stored(which))

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Up to `count` prepared rows at random, none of them twice."""
        return self[rng.choice(len(self), min(count, len(self)), replace=False)]

    def batches(self) -> Iterator[np.ndarray]:
        """All the prepared rows, a few megabytes at a time."""
        return (self[batch] for batch in in_batches(*self.shape))

    def one_by_one(self) -> Iterator[np.ndarray]:
        return (row for batch in self.batches() for row in batch)

    def take(self, which: slice | np.ndarray) -> Rows:
        """Some of the rows, without reading them."""
        small = np.min_scalar_type(self._starts[-1])  # there may be tens of millions
        return replace(self, chosen=self.places(which).astype(small))

    def stored(self, which: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Rows in their stored type, for `preparation.prepare`; floats if the parts' differ."""
        places = self.places(which)
        if len(self.parts) == 1:
            return np.asarray(self.parts[0][places])
        owner = np.searchsorted(self._starts, places, "right") - 1
        order = np.argsort(owner, kind="stable")
        rows = np.empty((len(places), self.parts[0].shape[1]), self._dtype)
        for group in np.split(order, np.flatnonzero(np.diff(owner[order])) + 1):
            if len(group):
                number = owner[group[0]]
                own = self.parts[number][places[group] - self._starts[number]]
                rows[group] = own if own.dtype == self._dtype else self.preparation.scaled(own)
        return rows

    def raw(self) -> Iterator[Any]:
        """What would be sent to share them: a signal once, however its windows overlap."""
        wholes = [part.whole for part in self.parts if isinstance(part, Cuts)]
        if wholes and self.chosen is None:
            return (whole[batch] for whole in wholes for batch in slabs(whole))
        if not any(isinstance(part, np.memmap) for part in self.parts):
            parts = [
                replace(own, scale=None) if isinstance(own, Cuts) else own for own in self.parts
            ]
            return map(replace(self, parts=parts).stored, in_batches(*self.shape))
        one = self.stored(slice(1))
        step = max(1, UNREAD_PIECE // (one.nbytes or 1))
        spans = (range(first, min(first + step, len(self))) for first in range(0, len(self), step))
        return (_Unread(self, span, one.dtype, len(span) * one.nbytes) for span in spans)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        rows = np.empty(self.shape)
        for batch in in_batches(*self.shape):
            rows[batch] = self[batch]
        return rows

    def __reduce__(self) -> tuple[Any, ...]:
        """To another process go these rows alone, and not all that they were chosen from."""
        return Rows, (self.parts if self.chosen is None else [self.stored()], self.preparation)

    def __deepcopy__(self, memo: object) -> Rows:
        return self

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *map(len, self.parts)])

    @cached_property
    def _dtype(self) -> np.dtype:
        kinds = {part.dtype for part in self.parts if len(part)}
        return kinds.pop() if len(kinds) == 1 else np.dtype(float)

    def places(self, which: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Where these rows are among all that the parts hold."""
        if self.chosen is not None:
            return self.chosen[which]
        numbers = numbered(which, len(self))
        plain = numbers.dtype.kind in "iu" and numbers.min(initial=0) >= 0
        return numbers if plain else np.arange(len(self))[which]


class AsFloats(Mapping[int, np.ndarray]):
    """Each site's `Rows` as one float64 array, made when it is first asked for."""

    def __init__(self, rows: Mapping[int, Rows]) -> None:
        self.rows = rows
        self._made: dict[int, np.ndarray] = {}

    def __getitem__(self, index: int) -> np.ndarray:
        if not self._made:
            count, dim = sum(map(len, self.rows.values())), self.rows[index].shape[1]
            what = (
                "relay_ksvd takes samples a batch at a time, but this method holds them all "
                f"as floats, and {count:,} of {dim:,} numbers"
            )
            netsim.fit_in_memory(16 * count * dim, what, "data")  # here, and at their site
        if index not in self._made:
            self._made[index] = np.asarray(self.rows[index])
        return self._made[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return AsFloats, (self.rows,)

    def __iter__(self) -> Iterator[int]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class ByRow(Mapping[int, np.ndarray]):
    """A value for each of a site's rows, kept as one for each recording that they are cut from."""

    runs: Mapping[int, tuple[np.ndarray, np.ndarray | int]]  # values, and how many rows have each

    def __getitem__(self, index: int) -> np.ndarray:
        return np.repeat(*self.runs[index])

    def numbered(self, index: int) -> np.ndarray:
        """With each value's rank in place of the value."""
        values, counts = self.runs[index]
        return np.repeat(np.unique_inverse(values)[1], counts)

    def __iter__(self) -> Iterator[int]:
        return iter(self.runs)

    def __len__(self) -> int:
        return len(self.runs)


@dataclass(frozen=True)
class _Unread:
    """Rows of a mapped file that know their size, and are read only if they are made an array."""

    rows: Rows
    span: range
    dtype: np.dtype
    nbytes: int

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.rows.stored(slice(self.span.start, self.span.stop))
