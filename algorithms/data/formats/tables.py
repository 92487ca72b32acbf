"""Text and Parquet, and what every format of tables with headings shares."""

from __future__ import annotations

import gzip
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import netsim
from algorithms.data.formats import Format, Unfit, is_own, suffix
from algorithms.data.recording import Recording, nearest
from algorithms.data.selection import Selection
from netsim import InputError, Table

if TYPE_CHECKING:
    from pandas import DataFrame

# Headings of what is hardly ever measured.
_KEY = re.compile(r"(^|[^a-z])(id|mrn|patient|subject|timestamp|datetime)$|^(time|date|index)$")


class InTable(NamedTuple):
    """Where a recording's values are in their file."""

    table: Table
    columns: list[int]
    read: np.ndarray  # the values before any change
    encoding: str


class Tabular(Format):
    holds = "tables"
    keeps = Format.keeps | {"channel names", "other columns"}

    def read(self, path: Path, keys: Selection) -> Recording:
        table = keys.read_table(path, keys.wanted, transpose=keys.transpose)
        if not table.width:
            return Recording(path, np.empty((0, 0)))
        if keys.is_signal:
            _put_back_empty_rows(table)
        tags, columns = keys.tags(table), keys.picked(table)
        _check_numeric(table, columns)
        values = table.stored(columns, blanks=True)
        _check_whole_rows(table, values)
        if not keys.picks(table):
            _check_measured(table, columns, values, keys.is_signal)
        metadata = dict.fromkeys(["other columns"] * (len(columns) < table.width))
        return Recording(
            path,
            values,
            ("time", "channel") if keys.is_signal and (len(values) > 1 or table.headings) else (),
            channels=[table.headings[column] for column in columns] if table.headings else (),
            typed=table.lines is None,
            metadata=metadata | self.surroundings(table),
            source=InTable(table, columns, values, keys.encoding),
            tags=tags,
            notes=table.notes,
        )

    def surroundings(self, table: Table) -> dict[str, None]:
        """What its file holds beside the table."""
        return {}

    def loses(self, recording: Recording, path: Path) -> set[str]:
        if is_own(recording, path):
            return set()
        if recording.values.ndim > 2:
            raise Unfit("holds only rows and columns")
        others = set() if isinstance(recording.source, InTable) else {"other columns"}
        return recording.contents - (self.keeps - others)


class Text(Tabular):
    name = "a text table"
    suffixes = (".csv", ".tsv", ".txt")
    gzips = True

    def surroundings(self, table: Table) -> dict[str, None]:
        lines = table.lines.text.splitlines() if table.lines else []
        more = sum(map(bool, map(str.strip, lines))) > len(table) + bool(table.headings)
        return dict.fromkeys(["titles and comments"] * more)

    def write(self, recording: Recording, path: Path) -> None:
        if not is_own(recording, path):
            frame, separator = as_frame(recording), "\t" if suffix(path) == ".tsv" else ","
            frame = frame.astype(dict.fromkeys(frame.select_dtypes(["f2", "f4"]), float))
            return frame.to_csv(path, sep=separator, header=bool(recording.channels), index=False)
        table, columns, _, encoding = recording.source
        mark, rows = table.decimal_mark(columns), dict[int, dict[int, str]]()
        for row, column, value in changes(recording):
            rows.setdefault(row, {})[column] = repr(value).replace(".", mark)
        opened: Any = gzip.open if path.suffix.lower() == ".gz" else open
        with opened(path, "wt", encoding=encoding, newline="") as file:
            file.write(table.lines.changed(rows))


class Parquet(Tabular):
    name = "Parquet"
    suffixes = (".parquet", ".pq")

    def surroundings(self, table: Table) -> dict[str, None]:
        schema = netsim.require("pyarrow.parquet", "parquet").read_schema(table.path)
        stated = set(schema.metadata or ()) - {b"pandas"} or any(own.metadata for own in schema)
        return dict.fromkeys(["Parquet metadata"] * bool(stated))

    def write(self, recording: Recording, path: Path) -> None:
        arrow = netsim.require("pyarrow", "parquet")
        parquet = netsim.require("pyarrow.parquet", "parquet")
        if not is_own(recording, path):
            return as_frame(recording).rename(columns=str).to_parquet(path, index=False)
        stored = parquet.read_table(recording.path)
        for name, values, old in zip(
            recording.channels, recording.values.T, recording.source.read.T, strict=True
        ):
            if not np.array_equal(values, old, equal_nan=True):
                field, missing = stored.field(name), np.isnan(values)
                numbers = nearest(np.nan_to_num(values), field.type.to_pandas_dtype())
                column = arrow.array(numbers, field.type, mask=missing)
                stored = stored.set_column(stored.column_names.index(name), field, column)
        return parquet.write_table(stored, path)


def changes(recording: Recording) -> Iterator[tuple[int, int, float]]:
    """The row and column in the file of each value that has changed, and the new value."""
    table, columns, read, _ = recording.source
    values = recording.values
    numbers, places = table.cells.index.tolist(), table.cells.columns[columns].tolist()
    for row, column in np.argwhere((values != read) & ~np.isnan(values)).tolist():
        yield numbers[row], places[column], float(values[row, column])


def as_frame(recording: Recording) -> DataFrame:
    """The values, among the other columns of the table that they came from."""
    import pandas as pd

    if not isinstance(source := recording.source, InTable):
        values = recording.values.reshape(len(recording.values), -1)
        values = values.astype(values.dtype.newbyteorder("="))
        return pd.DataFrame(values, columns=list(recording.channels) or None)
    frame = source.table.cells.copy()
    for column, values in zip(source.columns, recording.values.T, strict=True):
        frame.isetitem(column, values)
    return frame.set_axis(source.table.headings or range(frame.shape[1]), axis=1)


def _put_back_empty_rows(table: Table) -> None:
    """In a signal they are missing values, and leaving them out would shift all that follows."""
    if table.lines is None or not len(table):
        return
    rows, empty = table.cells.index, table.lines.empty_rows(table.width)
    first = rows[0]
    while table.headings and first - 1 in empty:
        first -= 1
    if gaps := [row for row in empty if row >= first]:
        table.cells = table.cells.reindex(rows.union(gaps), fill_value="")
        table.notes.append(
            f"{table.path}: empty rows are missing values: {len(gaps):,}, from row {gaps[0]}"
        )


def _check_numeric(table: Table, columns: list[int]) -> None:
    for column in columns:
        cells = table.cells.iloc[:20, column].tolist()
        if cells and all(_is_words(cell) for cell in cells):
            raise InputError(
                f"{table.place(0, column)}: this is not a number; if the column is not part of a "
                "sample, name it as `label`, `site` or `person`, or in `ignore`"
            )


def _check_whole_rows(table: Table, values: np.ndarray) -> None:
    """A line that stops short is a remark or the end of a damaged file, and no missing value."""
    gapped = table.cells.index[np.isnan(values).any(axis=1)]
    if table.lines and len(gapped):
        for row in gapped.intersection(table.lines.short_rows(table.width)):
            raise InputError(
                f"{table.path}, row {row}: it has fewer cells than the others; remove it, or end "
                "it with separators if its values are missing"
            )


def _is_words(cell: object) -> bool:
    missing = str(cell).lower() in ("nan", "na", "<na>")
    return bool(re.search(r"[^\W\d_eE]{2}|^[^\W\d]|\d[-:/]\d", str(cell))) and not missing


def _check_measured(table: Table, columns: list[int], values: np.ndarray, signal: bool) -> None:
    """Where the user has picked no columns, refuse any that may be a time or an id."""
    if signal and min(values.shape) > 1:
        names = [table.headings[column] for column in columns[:6] if table.headings]
        raise InputError(
            f"{table.path} has {len(columns):,} columns, {names or 'without headings'}; "
            "`window` cuts each as a signal, so list the signals as `columns`"
        )
    if signal or len(columns) < 2 or len(values) < 10:
        return
    numbers = np.nan_to_num(values.astype(float))
    rising = (np.diff(numbers, axis=0) > 0).all(axis=0)
    whole = (numbers == np.rint(numbers)).all(axis=0)
    energy = (numbers**2).sum(axis=0)
    names = [table.headings[column].lower() if table.headings else "" for column in columns]
    signs = {
        "its heading": np.array([bool(_KEY.search(name)) for name in names]),
        "how it rises from row to row": rising & (2 * rising.sum() < len(columns)),
        "its large whole numbers": whole & (energy > 0.99 * energy.sum()) & (len(columns) > 2),
    }
    for sign, shown in signs.items():
        if shown.any():
            column = columns[shown.argmax()]
            name = repr(table.headings[column]) if table.headings else column + 1
            raise InputError(
                f"{table.path}: by {sign}, column {name} may be a time or an id, which would spoil "
                "every sample; put it in `ignore` or name it as `person`, or list the `columns`"
            )
