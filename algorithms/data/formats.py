"""Reading one path of `kind: file`, and the keys that say what it holds."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

import netsim
from algorithms.data.media import PICTURES, SOUNDS, files_in, read_picture, read_sound
from algorithms.data.preparation import Preparation
from algorithms.data.rows import Rows
from algorithms.data.sheet import CutSheet, Sheet
from netsim import Count, InputError, Table, TableFormat

Column = str | int  # a heading, or a number from 1


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


Columns = Annotated[
    tuple[Column, ...],
    BeforeValidator(_listed, json_schema_input_type=tuple[Column, ...] | Column),
]


def _square(value: Any) -> Any:
    return [value, value] if isinstance(value, int) else value


Sides = Annotated[
    tuple[Count, Count],
    BeforeValidator(_square, json_schema_input_type=tuple[Count, Count] | Count),
]


class SheetFormat(TableFormat):
    site: Column | None = Field(None, description="The column that names each row's site.")
    label: Column | None = Field(None, description="The column that names each row's class.")
    person: Column | None = Field(
        None,
        description="The column that names each row's person. In a folder, `folder` makes each "
        "subfolder a person, and `file` each file. Privacy then protects all of a person's rows.",
    )
    ignore: Columns = Field(
        (),
        description="Columns that are not part of a sample, by heading or by number from 1. Quote "
        "a heading that is a number.",
    )
    columns: Columns = Field((), description="A sample's columns, in order; by default the rest.")
    variable: str | None = Field(
        None,
        description="The array to read from .npz or .mat; by default the only matrix. `site`, "
        "`label` and `person` may name vectors beside it.",
    )
    transpose: bool = Field(
        False, description="Set it if a column is a sample, as is usual in MATLAB."
    )
    resize: tuple[Count, Count] | None = Field(
        None, description="The height and width to give each picture."
    )
    color: bool = Field(False, description="Keep images' three channels, in place of grey.")
    center: bool = Field(False, description="Subtract from each sample its own mean.")
    normalize: bool = Field(False, description="Then scale each sample to unit length.")
    window: Annotated[int, Field(ge=2)] | None = Field(
        None, description="Cut sound, or a table's columns, into samples of this length."
    )
    patch: Sides | None = Field(None, description="Cut pictures to this height and width.")
    hop: Count | None = Field(
        None,
        description="The step from one window or patch to the next. By default they don't overlap.",
    )
    sample_rate: Count | None = Field(
        None, description="The rate in Hz that all sound files must have."
    )

    @model_validator(mode="after")
    def _one_way_to_cut(self) -> Self:
        if self.window and self.patch:
            raise InputError("give `window` for signals or `patch` for pictures, not both", "patch")
        if self.hop and not (self.window or self.patch):
            raise InputError("this is the step of `window` or `patch`; give one of them", "hop")
        return self

    def preparation(self) -> Preparation:
        """As far as the keys tell it."""
        keys = Preparation.model_fields
        return Preparation(**{key: value for key, value in vars(self).items() if key in keys})

    @property
    def unit(self) -> Literal["row", "person", "file"]:
        """What one individual is. The keys alone decide, so a site with no data knows it too."""
        if self.person is not None:
            return "person"
        return "file" if self.window or self.patch else "row"

    def read_sheet(self, path: Path) -> Sheet:
        sheet = self._sheet(path)
        if self.unit != "row":
            sheet.tags.setdefault("file", np.full(len(sheet), path.name))
        return sheet

    def _sheet(self, path: Path) -> Sheet:
        if path.is_dir():
            return self._folder(path)
        if (suffix := path.suffix.lower()) not in PICTURES + SOUNDS:
            return self._table(path)
        if suffix in SOUNDS and not self.window:
            raise InputError(f"{path} is sound; set `window` to the length of a sample")
        if suffix in PICTURES and not self.patch:
            raise InputError(
                f"{path} is one picture; set `patch` to cut it into samples, "
                "or name a folder in which each picture is a sample"
            )
        return self._media(path, [path], {})

    def _table(self, path: Path) -> Sheet:
        table = self.read_table(path, self.variable, transpose=self.transpose, as_stored=True)
        if not table.width:
            return self._nothing(path, [path])
        tags = {key: np.array(table.names(column), str) for key, column in self._tagged.items()}
        columns = self._sample_columns(table)
        values = table.stored(columns)
        shape = table.sample_shape if len(columns) == table.width else ()
        headings = [table.headings[column] for column in columns] if table.headings else []
        notes = table.notes + _row_counters(path, values, headings)
        sheet = Sheet(path, Rows.of(values), [path], tags, headings, shape or None, notes)
        full = (len(values), *(shape or values.shape[1:]))
        if self.window:
            self._check_signals(table, full, headings)
            notes += _gaps(table)
            return self._signals(sheet, values)
        if not self.patch:
            return sheet
        if len(shape) < 2 or shape[2:] != (3,) * self.color:
            raise InputError(
                f"{path} has the shape {full}, but `patch` "
                "cuts an array of shape (pictures, height, width), and 3 with color: true"
            )
        return self._cut(sheet, values.reshape(-1, *shape))

    @property
    def _tagged(self) -> dict[str, Column]:
        named = {"label": self.label, "site": self.site, "person": self.person}
        return {key: column for key, column in named.items() if column is not None}

    def _check_signals(self, table: Table, shape: tuple[int, ...], headings: list[str]) -> None:
        """Refuse a table in which some column may be no signal, such as one of times."""
        if self.columns or self.ignore or (len(shape) == 2 and min(shape) <= 1):
            return
        if table.array is None:
            raise InputError(
                f"{table.path} has {shape[1]:,} columns, {headings[:6] or 'without headings'}; "
                "`window` cuts each as a signal, so list the signals as `columns`"
            )
        if len(shape) > 2 or shape[0] < shape[1]:
            raise InputError(
                f"{table.path} has the shape {shape}, but `window` cuts an array of shape "
                "(time, channels); if each row is a signal, set transpose: true"
            )

    def _signals(self, sheet: Sheet, values: np.ndarray) -> Sheet:
        """Time runs down the rows. A new signal starts with each site, person and label."""
        if len(values) == 1 and not (sheet.tags or sheet.headings):  # a vector, saved as a row
            values = values.T
        tags, changes = sheet.tags, np.empty(0, int)
        if tags and len(values):
            if groups := [tags[key] for key in ("person", "site") if key in tags]:
                order = np.lexsort(groups)
                values, tags = values[order], {key: own[order] for key, own in tags.items()}
            changed = np.any([own[1:] != own[:-1] for own in tags.values()], axis=0)
            changes = np.flatnonzero(changed) + 1
            tags = {key: own[[0, *changes]] for key, own in tags.items()}
        signals = np.split(values, changes) if len(values) else []
        return self._cut(replace(sheet, tags=tags), signals)

    def _cut(self, sheet: Sheet, wholes: Iterable[np.ndarray]) -> Sheet:
        """`sheet` with these signals or pictures as its items."""
        preparation = sheet.items.preparation.model_copy(update={"patch": self.patch})
        parts = [self.preparation().cuts(whole, self.hop) for whole in wholes]
        if not parts:
            return self._nothing(sheet.path, sheet.files)
        piece = f"patch of {list(self.patch)}" if self.patch else f"window of {self.window}"
        notes = list(sheet.notes)
        if small := [cuts.whole.shape for cuts in parts if not len(cuts)]:
            if len(small) == len(parts):
                raise InputError(f"{sheet.path} holds no {piece}, since its shape is {small[0]}")
            notes.append(f"{sheet.path}: {len(small):,} of {len(parts):,} items hold no {piece}")
        shape = self.patch and self.patch + (3,) * self.color
        items = Rows(parts, preparation)
        return CutSheet(sheet.path, items, sheet.files, sheet.tags, image_shape=shape, notes=notes)

    def _nothing(self, path: Path, files: list[Path]) -> Sheet:
        return Sheet(path, Rows.of(np.empty((0, 0))), files)

    def _sample_columns(self, table: Table) -> list[int]:
        if self.columns:
            return [table.find(column) for column in self.columns]
        named = (*self._tagged.values(), *self.ignore)
        apart = {table.find(c) for c in named if c not in table.vectors}
        if table.headings and table.headings[0] in ("", "Unnamed: 0") and 0 not in apart:
            apart.add(0)
            table.notes.append(f"{table.path}: left out column 1, an index that has no heading")
        columns = [column for column in range(table.width) if column not in apart]
        if len(columns) < (1 if self.window else 2) and len(table):
            raise InputError(
                f"{table.path} has {len(table):,} rows of {len(columns)}, and a sample is a row of "
                "two numbers or more; check its shape or `separator`, name its `columns`, or "
                "for a signal set `window`"
            )
        for column in columns if table.array is None else ():
            cells = table.cells.iloc[:20, column].tolist()
            if cells and all(_is_words(cell) for cell in cells):
                raise InputError(
                    f"{table.place(0, column)}: {str(cells[0])!r:.60} is not a number; if the "
                    "column is not part of a sample, name it as `label` or `site`, or in `ignore`"
                )
        return columns

    def _folder(self, folder: Path) -> Sheet:
        """Subfolders are classes."""
        if self.site is not None:
            raise InputError(f"{folder} is a folder; for one a site, end the path in /*")
        if not (files := files_in(folder, SOUNDS if self.window else PICTURES)):
            if files_in(folder, PICTURES if self.window else SOUNDS):
                held, key = ("pictures", "patch") if self.window else ("sound", "window")
                raise InputError(f"{folder} holds {held}; set `{key}` to cut it into samples")
            if other := next(folder.glob("[!.]*.*"), None):
                raise InputError(
                    f"{folder} holds no {'sound' if self.window else 'images'}; "
                    f"for a file a site, give {folder}/*{other.suffix}"
                )
            return self._nothing(folder, [])
        places = [file.relative_to(folder).parts for file in files]
        tags = {}
        if self.person == "folder":
            for file in (file for file in files if file.parent == folder):
                raise InputError(f"{file} is in no subfolder, so it has no person", "person")
            tags["person"] = np.array([place[0] for place in places])
            places = [place[1:] for place in places]
        elif self.person == "file" or self.unit == "file":
            tags[self.unit] = np.array(["/".join(place) for place in places])
        if min(map(len, places)) > 1:
            tags["label"] = np.array([place[0] for place in places])
        return self._media(folder, files, tags)

    def _media(self, path: Path, files: list[Path], tags: dict[str, np.ndarray]) -> Sheet:
        if self.person is not None and "person" not in tags:
            raise InputError(f"{path} is no table, so it has no column of persons", "person")
        wholes, rates, size = [], {}, 0
        for file in files:
            if self.window:
                whole, rates[file] = read_sound(file)
            else:
                whole = read_picture(file, self.resize, self.color)
            wholes.append(whole)
            size += whole.nbytes
            netsim.fit_in_memory(size, f"the first {len(wholes):,} files in {path}")
        preparation = Preparation(full_scale=True, sample_rate=self.common_rate(rates))
        sheet = Sheet(path, Rows([np.empty((0, 0))], preparation), files, tags)
        if self.window or self.patch:
            return self._cut(sheet, wholes)
        shape = wholes[0].shape
        for file, pixels in zip(files, wholes, strict=True):
            if pixels.shape != shape:
                raise InputError(
                    f"{file} is {pixels.shape[0]} by {pixels.shape[1]} pixels, but {files[0].name} "
                    f"is {shape[0]} by {shape[1]}; set resize: [height, width], or `patch`"
                )
        rows = Rows([pixels.reshape(1, -1) for pixels in wholes], preparation).stored()
        return replace(sheet, items=Rows([rows], preparation), image_shape=shape)

    def common_rate(self, rates: dict[Path, int]) -> int | None:
        """The one sample rate of these paths. An atom would be another sound at any other."""
        common = self.sample_rate or next(iter(rates.values()), None)
        for path, rate in rates.items():
            if rate != common:
                other = "`sample_rate` is" if self.sample_rate else f"{next(iter(rates))} at"
                raise InputError(
                    f"{path} is sampled at {rate:,} Hz, but {other} {common:,} Hz; "
                    "resample the files to one rate"
                )
        return common


def _is_words(cell: object) -> bool:
    return bool(re.search(r"[^\W\d_eE]{2}|^[^\W\d]|\d[-:/]\d", str(cell))) and str(cell) != "nan"


def _gaps(table: Table) -> list[str]:
    """In one column of text, a missing value is a blank row."""
    if table.array is not None or table.width > 1:
        return []
    after = table.cells.index[:-1][np.diff(table.cells.index) > 1]
    return [f"{table.path}: the signal goes on across the gap after row {n}" for n in after[:1]]


def _row_counters(path: Path, rows: np.ndarray, headings: list[str]) -> list[str]:
    """A column of 1, 2, 3, ... is more likely an id than a measurement."""
    if len(rows) < 10 or not headings:
        return []
    counting = np.flatnonzero((np.diff(rows[:100].astype(float), axis=0) == 1).all(axis=0))
    return [
        f"{path}: {headings[column]!r} counts the rows; if it is no part of a sample, `ignore` it"
        for column in counting[:1]
    ]
