"""Text tables as people save them. What a file leaves in doubt is asked, or else noted."""

from __future__ import annotations

import io
import itertools
import re
import statistics
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from netsim.base.config import Config
from netsim.base.errors import InputError
from netsim.files.cells import Table, looks_numeric, quoted
from netsim.files.lines import Lines, cells_of
from netsim.files.reading import MARK, read_bytes

GROWTH = 14  # bytes of memory for a byte of text
HEAD = 50  # rows that decide the layout
SEPARATORS = "\t;|, "  # a comma or a space may be inside a cell, so they come last


class TextFormat(Config):
    separator: str | None = Field(
        None,
        min_length=1,
        max_length=1,
        description="What stands between cells; by default what the rows have in common. A space "
        "stands for any run of blanks.",
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark, needed only if a file is ambiguous."
    )
    thousands: Literal[".", ",", " ", "'"] | None = Field(
        None, description="The mark that groups digits."
    )
    header: bool | None = Field(
        None, description="Whether the first row holds headings. Set it if they are numbers."
    )
    skip_rows: int = Field(0, ge=0, description="How many lines above the table to skip.")
    skip_footer: int = Field(0, ge=0, description="How many rows at its end to skip.")
    comment: str | None = Field(
        "#", min_length=1, description="Lines that start with this are skipped."
    )
    encoding: str = Field("utf-8", description="The text's encoding, such as cp1252 or utf-16.")


def read(path: Path, form: TextFormat) -> Table:
    return parse(read_bytes(path, GROWTH).decode(form.encoding), path, form)


def parse(text: str, path: Path, form: TextFormat, *, ragged: bool = False) -> Table:
    """Every row of the table, headings among them, without titles, comments and blank rows.

    If `ragged`, as in an edge list, a short row of words may be data.
    """
    lines, notes = _lines(text.removeprefix(MARK), path, form)
    separator = form.separator or _separator(lines, form.decimal)
    if separator == " " and form.comment:
        lines = [line.partition(f" {form.comment} ")[0] for line in lines]
    table = _split(lines, separator, path)
    table.cells = table.cells.iloc[: max(0, len(table) - form.skip_footer)]
    table.notes += notes
    table.lines = Lines(text, lines, separator)
    table.thousands = form.thousands
    table.decimal = form.decimal or {".": ",", ",": "."}.get(form.thousands or "")
    table.grouping_marks = ".," if separator == ";" else ","
    if form.header is not False:
        _drop_titles(table, ragged, doubt_commas=separator == "," and not form.separator)
    if not ragged:
        _drop_total(table)
    used = [n for n in range(table.width) if any(map(str.strip, table.cells.iloc[:, n]))]
    # Trailing separators leave margins of columns that hold nothing.
    table.cells = table.cells.iloc[:, min(used, default=0) : max(used, default=-1) + 1]
    return table


def lists(text: str, path: Path, form: TextFormat) -> list[list[str]]:
    """The cells that hold something, in rows of any length, without headings."""
    lines, _ = _lines(text, path, form)
    if form.comment:
        lines = [line.partition(f" {form.comment} ")[0] for line in lines]
    uses = {mark: sum(mark in line.strip() for line in lines) for mark in SEPARATORS.strip(" ")}
    likeliest = max(uses, key=uses.__getitem__)
    rows = cells_of(lines, form.separator or (likeliest if uses[likeliest] else " "))
    rows = [cells for row in rows if (cells := list(filter(str.strip, row)))]
    return rows[bool(form.header) : max(0, len(rows) - form.skip_footer)]


def _lines(text: str, path: Path, form: TextFormat) -> tuple[list[str], list[str]]:
    """With blank ones in place of those to skip; and notes."""
    if "\0" in text:
        raise UnicodeError(f"it is not {form.encoding} text")
    lines = io.StringIO(text, newline=None).read().split("\n")
    lines[: form.skip_rows] = [""] * min(form.skip_rows, len(lines))
    return lines, _blank_comments(lines, form.comment, path)


def _blank_comments(lines: list[str], comment: str | None, path: Path) -> list[str]:
    """Blank lines keep the rows' numbers. A spreadsheet's #N/A and a heading # are cells."""
    if not comment:
        return []
    starts = re.compile(rf"\s*{re.escape(comment)}(?![,;\t]|N/A|[A-Z/0]+[!?])")
    begun, inside = False, []
    for number, line in enumerate(lines):
        if starts.match(line) or re.fullmatch("sep=.", line):  # Excel's hint
            inside += [number + 1] * begun
            lines[number] = ""
        begun = begun or bool(lines[number].strip())
    if not inside:
        return []
    return [f"{path}: skipped {len(inside)} comment lines inside the table, from row {inside[0]}"]


def _separator(lines: list[str], decimal: str | None) -> str:
    """The first that divides most rows, or failing that the last. Else there is one column."""
    head = [re.sub(r"^([\d.,]+) ([num]?s)$", r"\1\2", line) for line in _head(lines)]  # 12 ms
    for rows, separators in ((head, SEPARATORS), (head[-1:], SEPARATORS.strip(" "))):
        for separator in separators:
            divided = sum(len(row) > 1 for row in cells_of(rows, separator))
            if 2 * divided > len(rows) and (separator != decimal or '","' in rows[-1]):
                return separator
    return "\t"


def _head(lines: list[str]) -> list[str]:
    return list(itertools.islice(filter(str.strip, lines), HEAD))


def _split(lines: list[str], separator: str, path: Path) -> Table:
    import pandas as pd

    # One spare column, so that a later row may end in a separator.
    width = 1 + max(map(len, cells_of(_head(lines), separator)), default=0)
    try:
        cells = pd.read_csv(
            io.BytesIO("\n".join(["", *lines]).encode()),  # so that the index counts from 1
            sep=r"\s+" if separator == " " else separator,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        if long := re.search(r"in line (\d+), saw (\d+)", str(error)):
            raise _too_long(path, int(long[1]) - 1, int(long[2])) from None
        raise
    grid = cells.to_numpy()
    filled = np.array([any(map(str.strip, row)) for row in grid], bool)
    return Table(path, pd.DataFrame(grid[filled], cells.index[filled], dtype=object))


def _too_long(path: Path, row: int, count: int) -> InputError:
    return InputError(
        f"{path}, row {row}: its {count} cells are more than other rows have; "
        "check `separator`, `skip_rows` and `skip_footer`"
    )


def _extent(row: np.ndarray) -> int:
    """The number of its last cell that holds something."""
    return max((n + 1 for n, cell in enumerate(row) if cell.strip()), default=0)


def _has_a_value(row: np.ndarray, number: int) -> bool:
    """Under the heading of a lone column, "about 0.1" is a bad value, and no second heading."""
    cells = list(filter(str.strip, row))
    fraction = number and len(cells) == 1 and re.search(r"\d\W\d+$", cells[0])
    return bool(fraction) or any(map(looks_numeric, row))


def _title_rows(head: np.ndarray, ragged: bool) -> int:
    """A title is a row of words above the table: short, or else above a row of headings."""
    width = statistics.median_high(sum(map(bool, row)) for row in head)
    wordy = next((n for n, row in enumerate(head) if _has_a_value(row, n)), 0)
    for number, row in enumerate(head[:-1]):
        cells = list(filter(str.strip, row))
        short = len(cells) == 1 < width or (2 * len(cells) <= width and not ragged)
        above_headings = number + 1 < wordy and (len(cells) != width or width == 1) and not ragged
        indexed = width == 2 and not row[0] and row[1] and head[-1][0]  # as pandas saves a column
        if looks_numeric(cells[0]) or indexed or not (short or above_headings):
            return number
    return len(head) - 1


def _drop_titles(table: Table, ragged: bool, doubt_commas: bool) -> None:
    head = table.cells.iloc[:HEAD].to_numpy()
    count = _title_rows(head, ragged) if len(head) else 0
    if not count:
        return
    whole = (re.fullmatch(r"-?\d+,\d+,*", ",".join(row)) for row in head[count:])
    if doubt_commas and all(whole):
        raise InputError(
            f"{table.path} may have two columns, or one with decimal commas; "
            'set separator: "," or decimal: ","'
        )
    table.cells = table.cells.iloc[count:]
    table.notes.append(f"{table.path}: skipped a title, and began at row {table.cells.index[0]}")


def _drop_total(table: Table) -> None:
    if len(table) < 3:
        return
    before, last = (cell.strip() for cell in table.cells.iloc[-2:, 0])
    if last != before and re.fullmatch(r"(grand )?(totals?|sum|mean|average):?", last.lower()):
        table.notes.append(f"{table.path}: skipped row {table.cells.index[-1]}, {last!r}")
        table.cells = table.cells.iloc[:-1]


def with_headings(table: Table, header: bool | None) -> Table:
    """Take the first row as headings if `header` says so or, by default, if the table shows it."""
    if len(table) and (_has_headings(table) if header is None else header):
        table = replace(table, headings=first_row(table), cells=table.cells.iloc[1:])
    if len(table):
        grid = table.cells.to_numpy()
        width = max(map(_extent, [np.array(table.headings or grid[0]), grid[len(grid) // 2]]))
        for row in np.flatnonzero((grid[:, width:] != "").any(axis=1)):
            if (count := _extent(grid[row])) > width:
                raise _too_long(table.path, table.cells.index[row], count)
    return table


def first_row(table: Table) -> list[str]:
    return [cell.strip() for cell in table.cells.iloc[:1].to_numpy().flat]


def above_numbers(table: Table) -> dict[int, str]:
    """The cells of the first row in the columns that are mostly numbers below it."""
    head = table.cells.iloc[:HEAD].to_numpy()
    return {
        column: cell.strip()
        for column, cell in enumerate(head[0])
        if 2 * sum(map(looks_numeric, head[1:, column])) > sum(map(bool, head[1:, column]))
    }


def _has_headings(table: Table) -> bool:
    first = above_numbers(table) or dict(enumerate(table.cells.iloc[0]))
    numbers = [cell for cell in first.values() if looks_numeric(cell)]
    if not numbers:
        return True
    where = f"{table.path}, row {table.cells.index[0]}"
    counting = [list(map(str, range(start, start + len(numbers)))) for start in (0, 1)]
    if len(numbers) > 1 and numbers in counting:  # as pandas heads columns that have no names
        below = table.cells.iloc[1:HEAD, list(first)].to_numpy().flat
        if all(re.fullmatch(r"\s*-?\d*\s*", cell) for cell in below):
            raise InputError(f"{where} may number the columns, or be data; set `header`")
        table.notes.append(f"{where}: took these numbers for headings; if not, set header: false")
        return True
    for column, cell in first.items():
        if not looks_numeric(cell):
            raise InputError(
                f"{table.place(0, column)}: {quoted(cell)} is not a number, though others in the "
                "row are; correct it or, if the row holds headings, set header: true"
            )
    if _is_like_an_axis(table, list(first)):
        raise InputError(
            f"{where}: {', '.join(numbers[:3])}{', ...' * (len(numbers) > 3)} are unlike the "
            "numbers below, and may be headings; set header: true, or false if they are data"
        )
    return False


def _is_like_an_axis(table: Table, columns: list[int]) -> bool:
    """Whether the first row rises or falls as wavelengths or years do, and stands out."""
    try:
        head = replace(table, cells=table.cells.iloc[:HEAD], notes=[]).numbers(columns)
    except InputError:
        return False  # whoever reads the numbers will be told
    if len(head) < 3 or len(columns) < 2:
        return False
    first, below, steps = head[0], head[1:], np.diff(head)
    ordered = np.abs(np.sign(steps).sum(axis=1)) == len(columns) - 1
    even = ordered & (np.abs(steps).max(axis=1) < 1.5 * np.abs(steps).min(axis=1))
    towering = np.median(np.abs(first)) > 10 * np.abs(below).max() > 0
    outside = ((first < below.min(axis=0)) | (first > below.max(axis=0))).all() and len(below) > 4
    alone = even[0] and not even[1:].any()
    regular = alone and len(columns) > (2 if outside else 4)
    return bool(ordered[0] and (towering or regular))
