"""One file of samples, and the keys that say what its columns are."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from algorithms.data.image_folder import image_files, read_images
from netsim import Count, InputError, Table, TableFormat

Column = str | int  # a heading, or a number from 1


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


Columns = Annotated[
    tuple[Column, ...],
    BeforeValidator(_listed, json_schema_input_type=tuple[Column, ...] | Column),
]


@dataclass(frozen=True)
class Sheet:
    """Samples as rows, with what else their file says of each."""

    path: Path
    rows: np.ndarray
    files: list[Path]
    labels: np.ndarray | None = None  # text
    sites: np.ndarray | None = None  # text
    headings: list[str] = field(default_factory=list)  # of the columns of `rows`
    image_shape: tuple[int, ...] | None = None
    notes: list[str] = field(default_factory=list)

    def take(self, places: np.ndarray) -> Sheet:
        labels = None if self.labels is None else self.labels[places]
        return replace(self, rows=self.rows[places], labels=labels, sites=None)


class SheetFormat(TableFormat):
    site: Column | None = Field(None, description="The column that names each row's site.")
    label: Column | None = Field(None, description="The column that names each row's class.")
    ignore: Columns = Field((), description="Columns that are not part of a sample.")
    columns: Columns = Field((), description="A sample's columns, in order; by default the rest.")
    variable: str | None = Field(None, description="The array to read from .npz or .mat.")
    transpose: bool = Field(False, description="For an array in which a column is a sample.")
    resize: tuple[Count, Count] | None = Field(None, description="Images' height and width.")
    color: bool = Field(False, description="Keep images' three channels, in place of grey.")

    def read_sheet(self, path: Path) -> Sheet:
        if path.is_dir():
            return self._images(path)
        table = self.read_table(path, self.variable, transpose=self.transpose)
        if not table.width:
            return Sheet(path, np.empty((0, 0)), [path])
        labels, sites = (_names(table, column) for column in (self.label, self.site))
        columns = self._sample_columns(table)
        rows = table.numbers(columns)
        whole = len(columns) == table.width
        headings = [table.headings[column] for column in columns] if table.headings else []
        notes = table.notes + _row_counters(path, rows, headings)
        shape = table.sample_shape if whole else None
        return Sheet(path, rows, [path], labels, sites, headings, shape or None, notes)

    def _sample_columns(self, table: Table) -> list[int]:
        if self.columns:
            return [table.find(column) for column in self.columns]
        named = (self.site, self.label, *self.ignore)
        apart = {table.find(c) for c in named if c is not None and c not in table.vectors}
        if table.headings and table.headings[0] in ("", "Unnamed: 0") and 0 not in apart:
            apart.add(0)
            table.notes.append(f"{table.path}: left out column 1, an index that has no heading")
        columns = [column for column in range(table.width) if column not in apart]
        if len(columns) < 2 and len(table):
            raise InputError(
                f"{table.path} has {len(table):,} rows of {len(columns)}, and a sample is a row of "
                "two numbers or more; check its shape or `separator`, or name its `columns`"
            )
        for column in columns:
            cells = table.cells.iloc[:20, column].tolist()
            if cells and all(_is_words(cell) for cell in cells):
                raise InputError(
                    f"{table.place(0, column)}: {str(cells[0])!r:.60} is not a number; if the "
                    "column is not part of a sample, name it as `label` or `site`, or in `ignore`"
                )
        return columns

    def _images(self, folder: Path) -> Sheet:
        """Subfolders are classes."""
        if self.site is not None:
            raise InputError(f"{folder} is a folder; for one a site, end the path in /*")
        if not (files := image_files(folder)):
            if other := next(folder.glob("[!.]*.*"), None):
                raise InputError(
                    f"{folder} holds no images; for a file a site, give {folder}/*{other.suffix}"
                )
            return Sheet(folder, np.empty((0, 0)), [])
        images = read_images(files, self.resize, self.color)
        places = [file.relative_to(folder).parts for file in files]
        labels = np.array([place[0] for place in places]) if min(map(len, places)) > 1 else None
        rows = images.reshape(len(files), -1)
        return Sheet(folder, rows, files, labels, image_shape=images.shape[1:])


def _names(table: Table, column: Column | None) -> np.ndarray | None:
    return None if column is None else np.array(table.names(column), str)


def _is_words(cell: object) -> bool:
    return bool(re.search(r"[^\W\d_eE]{2}|^[^\W\d]|\d[-:/]\d", str(cell))) and str(cell) != "nan"


def _row_counters(path: Path, rows: np.ndarray, headings: list[str]) -> list[str]:
    """A column of 1, 2, 3, ... is more likely an id than a measurement."""
    if len(rows) < 10 or not headings:
        return []
    counting = np.flatnonzero((np.diff(rows[:100], axis=0) == 1).all(axis=0))
    return [
        f"{path}: {headings[column]!r} counts the rows; if it is no part of a sample, `ignore` it"
        for column in counting[:1]
    ]
