"""The lines of a text table, kept so that some cells can be changed and all else stay as it is."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from netsim.files.reading import MARK


def cells_of(lines: Iterable[str], separator: str) -> Any:
    """A `csv.reader`. A space stands for any run of blanks."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)


@dataclass(frozen=True)
class Lines:
    """Rows count from 1, as in a table's index, and columns from 0."""

    text: str
    read: list[str]  # the same lines, without their ends, comments and what was to be skipped
    separator: str

    def empty_rows(self, width: int) -> list[int]:
        """Those that have `width` empty cells, but for what spreadsheets leave below a table."""
        saved, last = self._saved(), len(self.text.rstrip(f" \r\n{self.separator}").splitlines())
        return [
            row
            for row, (first, _, cells) in enumerate(self._rows(), 1)
            if first < last
            and max(len(cells), 1) >= width
            and not saved[first].strip(f'\r\n"{self.separator}')
        ]

    def short_rows(self, width: int) -> list[int]:
        """Those that have some cells, but fewer than `width`."""
        return [row for row, (*_, cells) in enumerate(self._rows(), 1) if 0 < len(cells) < width]

    def changed(self, rows: Mapping[int, Mapping[int, str]]) -> str:
        """The text, with new cells in these rows."""
        saved = self._saved()
        for row, (first, last, cells) in enumerate(self._rows(), 1):
            if row in rows:
                cells += [""] * (max(rows[row]) + 1 - len(cells))
                line = io.StringIO()
                writer = csv.writer(line, delimiter=self.separator)
                writer.writerow(rows[row].get(column, cell) for column, cell in enumerate(cells))
                end = saved[last][len(self.read[last]) :]  # with any comment
                saved[first : last + 1] = [line.getvalue()[:-2] + end] + [""] * (last - first)
        return MARK * self.text.startswith(MARK) + "".join(saved)

    def _saved(self) -> list[str]:
        return io.StringIO(self.text.removeprefix(MARK), newline="").readlines()

    def _rows(self) -> Iterator[tuple[int, int, list[str]]]:
        """The first and last line of each, and its cells. A quoted cell may hold line breaks."""
        reader, first = cells_of(self.read, self.separator), 0
        for cells in reader:
            yield first, reader.line_num - 1, cells
            first = reader.line_num
