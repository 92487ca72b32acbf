"""A table of any format, whose mistakes are named by file, row and column."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.base.errors import InputError, suggest
from netsim.files.lines import Lines

if TYPE_CHECKING:
    from pandas import DataFrame

_NUMERIC = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s*([num\xb5]?s|%)?")
_MISSING = re.compile(r"[-+]?(nan|NaN|inf|Inf)|n/a|NA|#?N/A|#[A-Z/0]+[!?]")
_NO_VALUE = {"", "nan", "NaN", "NAN", "NA", "N/A", "n/a", "#N/A", "<NA>"}
_MAYBE_GROUPED = re.compile(r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*")


@dataclass
class Table:
    """What `TableFormat.read_table` returns. Its methods count columns from 0.

    Attributes:
        path: The file.
        cells: A pandas frame, whose index is each row's number in the file.
        headings: The columns' headings; empty if the file has none.
        notes: What was assumed in reading it. Pass these on as `Data.notes`.
        sample_shape: The shape of one row, if the array had more than two axes.
    """

    path: Path
    cells: DataFrame
    headings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    vectors: Mapping[str, np.ndarray] = field(default_factory=dict)  # other variables of the file
    sample_shape: tuple[int, ...] = ()
    array: np.ndarray | None = None  # the cells, if the file holds them as an array
    decimal: str | None = "."  # None if the cells have to show it
    thousands: str | None = None
    grouping_marks: str = ","  # those that might group thousands in a file with this separator
    lines: Lines | None = None  # of a text file
    sheet: str | None = None  # of a workbook

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def width(self) -> int:
        """How many columns it has."""
        return self.cells.shape[1]

    def find(self, column: str | int) -> int:
        """The place of a column that a user gave by its heading, or by its number from 1."""
        if isinstance(column, int):
            if not 1 <= column <= self.width:
                raise InputError(f"{self.path} has columns 1 to {self.width}, and no {column}")
            return column - 1
        if self.vectors:
            raise InputError(
                f"{self.path} has no vector {column!r}; {suggest(column, self.vectors)}"
            )
        if not self.headings:
            raise InputError(
                f"{self.path} has no headings, so no column {column!r}; give the column's "
                "number from 1, or check `header` and `skip_rows`"
            )
        for spelling in (str, str.casefold):
            found = [
                n for n, name in enumerate(self.headings) if spelling(name) == spelling(column)
            ]
            if len(found) > 1:
                raise InputError(f"{self.path} has {len(found)} columns {column!r}; give a number")
            if found:
                return found[0]
        raise InputError(f"{self.path} has no column {column!r}; {suggest(column, self.headings)}")

    def names(self, column: str | int) -> list[str]:
        """The `text` of a column as a user gave it, or of another variable in the file."""
        if column not in self.vectors:
            names, rows = self.text(self.find(column)), self.cells.index
            self.notes += lookalikes(  # which may be those of patients
                self.path, names, lambda name: f"the name in row {rows[names.index(name)]}"
            )
            return names
        if len(vector := self.vectors[str(column)]) != len(self):
            raise InputError(
                f"{self.path}: {column} has {len(vector):,} values, for {len(self):,} rows; "
                "if a column is a sample, set transpose: true"
            )
        return [spelled(value) for value in vector]

    def text(self, column: int) -> list[str]:
        """A column of names, as they are spelled. None may be blank."""
        names = [spelled(cell) for cell in self.cells.iloc[:, column].to_numpy(object, na_value="")]
        if "" in names:
            raise InputError(f"{self.place(names.index(''), column)}: the cell is empty")
        return names

    def numbers(
        self,
        columns: Sequence[int],
        *,
        units: Mapping[str, float] | None = None,
        blanks: bool = False,
    ) -> np.ndarray:
        """Finite float64 rows. A cell may end in one of `units`.

        With `blanks`, a cell that is empty or says NA or NaN is NaN.
        """
        part = self.cells.iloc[:, list(columns)]
        typed = all(dtype.kind in "biuf" for dtype in part.dtypes)
        cells = part.to_numpy(float, na_value=np.nan) if typed else part.to_numpy(object)
        decimal = "." if typed else self.decimal_mark(columns)
        values = None
        if typed or (decimal == "." and not self.thousands):
            with suppress(ValueError, TypeError):
                values = cells.astype(float, copy=not cells.flags.writeable)
        if values is None:
            parse = _Parser(decimal, self.thousands, units or {})
            values = np.vectorize(parse, otypes=[float])(cells)
            if parse.grouped and not self.thousands:
                self.notes.append(f"{self.path}: read {parse.grouped!r} as grouped in thousands")
        for row, column in np.argwhere(~np.isfinite(values)):
            if not blanks or spelled(cells[row, column]) not in _NO_VALUE:
                raise self._bad_cell(row, columns[column], spelled(cells[row, column]))
        return np.ascontiguousarray(values)

    def stored(self, columns: Sequence[int], *, blanks: bool = False) -> np.ndarray:
        """`numbers` in the file's own type. Text has none, so it gets the smallest that fits."""
        if self.array is None:
            values = self.numbers(columns, blanks=blanks)
            return values.astype(_exact_type(values, self.cells.dtypes.iloc[list(columns)]))
        first = columns[0] if columns else 0
        adjacent = list(columns) == list(range(first, first + len(columns)))
        values = self.array[:, first : first + len(columns)] if adjacent else self.array[:, columns]
        if values.dtype.kind == "f" and not blanks:
            step = 1 + 2**20 // self.width  # so that a mapped file is never all in memory
            for start in range(0, len(values), step):
                for row, column in np.argwhere(~np.isfinite(values[start : start + step]))[:1]:
                    cell = spelled(values[start + row, column])
                    raise self._bad_cell(start + row, columns[column], cell)
        return values

    def place(self, row: int, column: int) -> str:
        """Where a cell is, in words, for an error message."""
        heading = f" ({self.headings[column]})" if self.headings and self.headings[column] else ""
        return f"{self.path}, row {self.cells.index[row]}, column {column + 1}{heading}"

    def decimal_mark(self, columns: Sequence[int]) -> str:
        """The stated one, or that of the first number that can be read in only one way."""
        if self.decimal:
            return self.decimal
        cells, doubtful = self.cells.iloc[:, list(columns)].to_numpy(object), None
        for place, cell in enumerate(cells.flat):
            marks = [mark for mark in ".," if mark in cell]
            if len(marks) == 2 and looks_numeric(cell):
                return max(marks, key=cell.rindex)
            if len(marks) == 1 and cell.count(marks[0]) == 1 and looks_numeric(cell):
                if marks[0] not in self.grouping_marks or not _MAYBE_GROUPED.fullmatch(cell):
                    return marks[0]
                doubtful = doubtful or (*divmod(place, len(columns)), marks[0])
        if doubtful:
            row, column, mark = doubtful
            raise InputError(
                f"{self.place(row, columns[column])}: {cells[row, column]!r} may be a fraction "
                f'or a number in the thousands; set decimal: "{mark}" or thousands: "{mark}"'
            )
        return "."

    def _bad_cell(self, row: int, column: int, cell: str) -> InputError:
        problem = f"{quoted(cell)} is not a finite number" if cell else "the cell is empty"
        if looks_numeric(cell) and re.search(r"\d[.,'\s]\d", cell):
            problem += "; check `decimal` and `thousands`"
        elif row and row == len(self) - 1 and self.cells.dtypes.iloc[column].kind == "O":
            problem += "; if this row is a footer, set `skip_footer`"
        return InputError(f"{self.place(row, column)}: {problem}")


def _exact_type(values: np.ndarray, stated: Iterable[Any]) -> np.dtype:
    """That of Parquet's columns, or else the smallest that holds these values exactly."""
    kinds = [getattr(kind, "numpy_dtype", kind) for kind in stated]
    if kinds and all(kind.kind in "iuf" for kind in kinds):
        kinds = [np.result_type(*kinds)]
    else:
        kinds = ["u1", "i1", "u2", "i2", "u4", "i4"]
    with np.errstate(invalid="ignore"):
        exact = (kind for kind in kinds if np.array_equal(values.astype(kind), values, True))
        return np.dtype(next(exact, float))


def lookalikes(path: Path, names: Iterable[str], shown: Callable[[str], str] = repr) -> list[str]:
    """A note if a slip of case or a stray full stop may have made a new name."""
    seen: dict[str, str] = {}
    for name in dict.fromkeys(names):
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (first := seen.setdefault(plain, name)) != name:
            return [f"{path}: {shown(first)} and {shown(name)} count as different names"]
    return []


def quoted(cell: str) -> str:
    """For a message. It shows nothing that may be a patient's name, or a date of birth."""
    is_harmless = looks_numeric(cell) or (len(cell) < 6 and not re.search(r"[^\W\d]{2}", cell))
    is_date = re.fullmatch(r"\d{1,4}\. ?\d\d?\. ?\d{2,4}", cell)
    return f"{cell!r:.60}" if is_harmless and not is_date else "its text"


def looks_numeric(cell: str) -> bool:
    """Whether it is a number in anybody's spelling, or stands where one is missing."""
    return bool(_NUMERIC.fullmatch(cell.strip()) or _MISSING.fullmatch(cell.strip()))


def spelled(cell: object) -> str:
    """A cell as a name: MATLAB's 3.0 is 3, and text is as it was typed."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    return unicodedata.normalize("NFC", text.strip())


@dataclass
class _Parser:
    """Reads one cell as a number, or as NaN."""

    decimal: str
    thousands: str | None
    units: Mapping[str, float]
    grouped: str | None = None  # the first cell in which it met a mark for thousands

    def __post_init__(self) -> None:
        marks = self.thousands or ".,' ".replace(self.decimal, "")
        marks = marks.replace(" ", r"\s").replace("'", "'\N{RIGHT SINGLE QUOTATION MARK}")
        self._groups = re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:([{marks}])\d{{3}})+(?![\d{marks}])")

    def __call__(self, cell: object) -> float:
        text, scale = str(cell).strip().replace("\N{MINUS SIGN}", "-"), 1.0
        if self.units and (unit := re.search(r"[^\d\s.,]+$", text)) and unit[0] in self.units:
            text, scale = text[: unit.start()].strip(), self.units[unit[0]]
        if groups := self._groups.match(text):
            self.grouped = self.grouped or text
            text = text.replace(groups[1], "")
        if self.decimal == "," and "." in text:
            return math.nan
        try:
            return float(text.replace(self.decimal, ".")) * scale
        except ValueError:
            return math.nan
