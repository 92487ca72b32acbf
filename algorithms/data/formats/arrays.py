"""NumPy's arrays, and what every format of named arrays shares."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from algorithms.data.formats import Format, suffix
from algorithms.data.recording import Recording, copied
from algorithms.data.selection import Selection
from netsim import Arrays

OTHERS = "other variables"


class InArrays(NamedTuple):
    """Where a recording's values are in their file."""

    arrays: Arrays
    name: str
    transposed: bool
    columns: list[int] | None  # of the flattened rows, unless they are all


def chosen(arrays: Arrays, name: str, keys: Selection) -> Recording:
    stored = arrays.found[name]
    values = np.moveaxis(stored, -1, 0) if keys.transpose else stored
    tags, columns, notes = {}, None, list[str]()
    if keys.columns or keys.ignore or (keys.site, keys.label, keys.person) != (None,) * 3:
        table = arrays.table(name, keys.transpose, as_stored=True)
        tags, notes = keys.tags(table), table.notes
        if (picked := keys.picked(table)) != list(range(table.width)):
            values, columns = table.stored(picked, blanks=True).astype(stored.dtype), picked
    source = InArrays(arrays, name, keys.transpose, columns)
    metadata = {OTHERS: None} if len(arrays.found) > 1 else {}
    metadata |= {"other columns": None} if columns else {}
    axes = ("sample", "channel") if columns and stored.ndim > 2 else ()  # it is flattened
    return Recording(
        arrays.path, values, axes, metadata=metadata, source=source, tags=tags, notes=notes
    )


def as_stored(recording: Recording) -> np.ndarray:
    """The values, put back among any other columns and turned back if they were transposed."""
    values, source = recording.values, recording.source
    if not isinstance(source, InArrays):
        return values
    if source.columns:
        stored = source.arrays.found[source.name]
        stored = np.moveaxis(stored, -1, 0) if source.transposed else stored
        whole = np.ascontiguousarray(copied(stored))
        whole.reshape(len(whole), -1)[:, source.columns] = values
        values = whole
    return np.moveaxis(values, 0, -1) if source.transposed else values


def name_of(recording: Recording) -> str:
    return (isinstance(recording.source, InArrays) and recording.source.name) or "values"


class Bare(Format):
    """A format that stores any array, and knows nothing of its axes."""

    holds = "arrays"
    keeps = Format.keeps | {"other columns"}

    def is_own(self, recording: Recording) -> bool:
        """Whether its file's other variables can be written again."""
        return isinstance(recording.source, InArrays) and suffix(recording.path) in self.suffixes

    def loses(self, recording: Recording, path: Path) -> set[str]:
        if not isinstance(recording.source, InArrays):
            return recording.contents - Format.keeps
        return set() if self.is_own(recording) else recording.contents - self.keeps


class Npy(Bare):
    name = "a NumPy array"
    suffixes = (".npy",)

    def read(self, path: Path, keys: Selection) -> Recording:
        arrays = Arrays.read(path)
        return chosen(arrays, arrays.choose(keys.wanted), keys)

    def write(self, recording: Recording, path: Path) -> None:
        with path.open("wb") as file:
            np.save(file, as_stored(recording), allow_pickle=False)


class Npz(Npy):
    name = "NumPy arrays"
    suffixes = (".npz",)

    def write(self, recording: Recording, path: Path) -> None:
        others = recording.source.arrays.found if self.is_own(recording) else {}
        with path.open("wb") as file:
            np.savez(file, **{**others, name_of(recording): as_stored(recording)})
