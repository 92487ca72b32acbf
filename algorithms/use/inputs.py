"""The input of `netsim apply`: the run's own keys, suited to a file that may differ a little."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from algorithms.data.cuts import Cuts
from algorithms.data.formats import suffix
from algorithms.data.layout import Layout, Stretch
from algorithms.data.preparation import Preparation
from algorithms.data.reading import BY_PLACE, Folder, read
from algorithms.data.recording import Recording
from algorithms.data.rows import Rows
from algorithms.data.scale import full_range
from algorithms.data.selection import Column
from netsim import InputError, Result, Table

COLUMN_KEYS = {"site", "label", "person", "ignore", "columns"}
CUT_KEYS = {"window", "patch", "hop", "together", "color", "resize", "center", "normalize"}


@dataclass(frozen=True)
class Input:
    """A recording, and how it becomes rows for the model."""

    recording: Recording
    layout: Layout
    preparation: Preparation
    image_shape: tuple[int, ...] = ()  # of one row, if that is a picture
    missing: int = 0  # values
    place: Path | None = None  # within the folder that it is from

    @property
    def kind(self) -> Literal["rows", "picture", "signal"]:
        return "signal" if self.layout.window else "picture" if self.layout.patch else "rows"

    @property
    def is_table(self) -> bool:
        """Whether each place in a row may be a measure of its own."""
        return self.kind == "rows" and not self.image_shape

    @property
    def noun(self) -> str:
        """What one of its rows is called."""
        return ("row", "window", "patch", "block")[len(self.layout.sides)]

    @property
    def notes(self) -> list[str]:
        """For a task that works around missing values, and says no more of them."""
        gaps = f"{self.recording.path}: {self.missing:,} of its values are missing, and left out"
        return [*self.recording.notes, *[gaps] * bool(self.missing)]

    @property
    def unit(self) -> float:
        """How much of the file's own unit is 1 to the model: 255 for a picture of 8 bits."""
        own = self.recording
        scale = self.preparation.full_scale and own.typed and full_range(own.values.dtype)
        return float(scale.per_unit[0]) if scale and not own.scale else 1.0

    def checked(self, hop: int | None) -> int | None:
        if hop and self.layout.sides and hop > (shortest := min(self.layout.sides)):
            raise InputError(f"a hop of {hop} would leave gaps; it can be {shortest} at most")
        return hop

    def cut(self, hop: int | None) -> list[Cuts]:
        """The run's cuts, and further ones that reach the far edges."""
        recording = replace(self.recording, full_scale=self.unit != 1)
        return self.layout.cut(recording, self.checked(hop), cover=True)

    def rows(self, cuts: list[Cuts]) -> Rows:
        """Those cuts as the model sees them. They come at full scale already."""
        return Rows(cuts, self.preparation.model_copy(update={"full_scale": False}))


@dataclass(frozen=True)
class Reader:
    """Reads a file as a run read its own."""

    preparation: Preparation
    dim: int
    changes: Mapping[str, Any]  # keys of `kind: file` in which the input differs from the run's
    image_shape: tuple[int, ...] = ()
    keys: Mapping[str, Any] = field(default_factory=dict)  # the run's

    @classmethod
    def of(cls, result: Result, changes: Mapping[str, Any], site: str | None = None) -> Reader:
        """Where sites have choices of their own, with those of `site` or else of the first."""
        data = result.scenario["data"]
        data = data["source"] if data["kind"] == "stream" else data
        keys = dict(data) if data["kind"] == "file" else {}
        for key, own in keys.items():
            if isinstance(own, dict):
                keys[key] = own.get(site or next(iter(own)))
        dim = result.arrays["dictionaries"].shape[2]
        image_shape = tuple(result.arrays.get("image_shape", np.empty(0)).tolist())
        return cls(Preparation.of(result), dim, changes, image_shape, keys)

    def read(self, path: Path) -> Iterator[Input]:
        """The one recording of a file, or those of a folder, one by one."""
        layout = self._layout(path)
        if not path.is_dir():
            yield self._input(read(path, layout), layout)
            return
        folder, found = Folder(path, layout), None
        for found in folder:
            yield replace(self._input(found, layout), place=folder.place(found))
        if found is None:
            raise InputError(f"{path} holds no samples")

    def _layout(self, path: Path) -> _Lenient:
        """How a file is written carries over only from the run's files of the same type."""
        alike = path.is_dir() or suffix(Path(self.keys.get("path") or "")) in ("", suffix(path))
        taken = Layout.model_fields.keys() - {"units"} if alike else COLUMN_KEYS
        keys = {key: own for key, own in self.keys.items() if key in taken and own is not None}
        keys |= self.preparation.model_dump(include=CUT_KEYS | {"sample_rate"})
        if self.changes.keys() & {"window", "patch"}:
            keys |= dict.fromkeys(("window", "patch", "hop"))
        if not path.is_dir() and keys.get("person") in BY_PLACE:
            del keys["person"]
        layout = Layout.parse({**keys, **self.changes})
        chosen = bool(self.changes.keys() & {"columns", "ignore"})
        of_the_run = {"headings": self.preparation.headings, "dim": self.dim}
        return _Lenient(**vars(layout), **of_the_run, chosen=chosen, alike=alike)

    def _input(self, recording: Recording, layout: Layout) -> Input:
        path = recording.path
        if not recording.values.size:
            raise InputError(f"{path} holds no samples")
        if not layout.sides:
            recording, layout = self._with_a_cut(recording, layout)
        recording = layout.named(recording)
        units = set(self.preparation.units)
        if units and (others := set(filter(None, recording.units)) - units):
            raise InputError(
                f"{path} has channels in {min(others)}, but the dictionary is for "
                f"{', '.join(sorted(units))}; convert them, or pick others with --set columns="
            )
        preparation = self.preparation.model_copy(update=layout.model_dump(include=CUT_KEYS))
        whole = recording.arranged()
        if "x" in recording.axes:  # in the shape that it will have
            channels = 3 if layout.color else whole.shape[-1]
            shape = (*whole.shape[:-3], *(layout.resize or whole.shape[-3:-1]), channels)
            whole = np.broadcast_to(0, shape)
        cuts = layout.cuts(whole[longest_first(layout, recording)[0]], cover=True)
        if cuts.shape[1] != self.dim:
            rows = "cuts" if layout.sides else f"{len(cuts):,} rows"
            cure = "; if a column is a sample, add --set transpose=true" * (len(cuts) == self.dim)
            raise InputError(
                f"{path} has {rows} of {cuts.shape[1]:,} numbers, but the dictionary's atoms have "
                f"{self.dim:,}{cure}"
            )
        if not len(cuts):
            raise InputError(
                f"{path}, of shape {whole.shape[:-1]}, is smaller than one cut of {layout.sides}"
            )
        shape = layout.image_shape(cuts) or self.image_shape
        return Input(recording, layout, preparation, shape, recording.count_missing())

    def _with_a_cut(self, recording: Recording, layout: Layout) -> tuple[Recording, Layout]:
        """A run on ready-made rows also serves what can only be a picture or a signal."""
        path, shape, dim = recording.path, recording.values.shape, self.dim
        if "x" in recording.axes:
            colour = self.image_shape[2:] == (3,)
            patch = self.image_shape[: 2 if colour else 3] or (math.isqrt(dim),) * 2
            if math.prod(patch) * (3 if colour else 1) != dim:
                raise InputError(
                    f"{path} is a picture, but atoms of {dim} numbers are not square patches; "
                    "give their shape, as in --set 'patch=[8, 12]'"
                )
            whole = layout.resize or recording.arranged().shape[:-1] == patch
            cut: dict[str, Any] = {"patch": patch, "color": colour}
            cut |= {key: () for key in ("columns", "ignore") if key not in self.changes}
            note = f"pictures; its atoms are taken as {patch[0]} by {patch[1]} patches"
        elif "time" in recording.axes or math.prod(shape[1:]) == 1:
            whole, cut = shape[0] == dim, {"window": dim}
            note = f"signals; its atoms are taken as windows of {dim}"
            if not recording.axes:  # a table's empty rows count in a signal
                recording = read(path, layout.model_copy(update=cut))
        elif len(shape) == 3 and shape[1:] == self.image_shape and not layout.axes:
            return replace(recording, axes=("sample", "y", "x")), layout
        else:
            return recording, layout
        notes = [*recording.notes, *[f"the run cut no {note}"] * (not whole)]
        return replace(recording, notes=notes), layout.model_copy(update=cut)


class _Lenient(Layout):
    """New data may lack the columns that are no part of a sample, and have others beside them."""

    headings: tuple[str, ...] = ()  # of the run's samples
    dim: int = 0
    chosen: bool = False  # whether the user has picked this file's columns
    alike: bool = True  # whether the run's files are of this one's type

    def tagged(self, table: Table) -> dict[str, Column]:
        return {key: own for key, own in super().tagged(table).items() if self._has(table, own)}

    def picks(self, table: Table) -> bool:
        return Layout.picks(self._suited(table), table)

    def picked(self, table: Table) -> list[int]:
        return Layout.picked(self._suited(table), table)

    def _suited(self, table: Table) -> Layout:
        if self.chosen:
            return self
        ignore = tuple(own for own in self.ignore if self._has(table, own))
        rest = self.model_copy(update={"columns": (), "ignore": ignore})
        numbered = any(isinstance(own, int) for own in self.columns)
        names = self.headings or (() if numbered else tuple(map(str, self.columns)))
        by_name = bool(table.headings and names)
        there = self.columns and all(self._has(table, own) for own in self.columns)
        if there and not (by_name and numbered):
            return self
        lone_channels = table.width == 1 or not (self.all_channels or len(table))
        if not by_name or (lone_channels and not self.columns):
            return rest
        if len({own.casefold() for own in names}) < len(names):
            return self
        if lacking := [own for own in names if not self._has(table, own)]:
            raise InputError(
                f"{table.path} lacks the run's column {lacking[0]!r}; rename the one that stands "
                "for it, or list a sample's columns in the run's order, with --set 'columns=[...]'"
            )
        return self.model_copy(update={"columns": names})

    def _has(self, table: Table, column: Column) -> bool:
        if isinstance(column, int):
            comparable = self.alike or len(table) > 0  # a recording's channels have no rows
            return comparable and table.width not in (1, self.dim) and column <= table.width
        names = [own.casefold() for own in (*table.headings, *table.vectors)]
        return column.casefold() in names or ("*" in column and bool(table.headings))


def longest_first(layout: Layout, recording: Recording) -> list[Stretch]:
    return sorted(layout.stretches(recording), key=lambda rows: -getattr(rows, "size", 0))
