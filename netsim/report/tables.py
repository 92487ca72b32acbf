"""Tables: for the page and the terminal, and as CSV."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from netsim.base.writing import atomically, inert
from netsim.report.text import NOTHING, number


@dataclass(frozen=True)
class Tabulation:
    """Cells of text. The first `names` columns are set left, and the rest right, as numbers."""

    header: Sequence[str]  # or none
    rows: Sequence[Sequence[str]]
    title: str = ""
    names: int = 1

    @classmethod
    def of(cls, columns: Mapping[str, Iterable[Any]]) -> Tabulation:
        """From columns of text and numbers."""
        rows = [list(map(_shown, row)) for row in zip_longest(*columns.values())]
        return cls(list(map(str, columns)), rows)

    @property
    def least_width(self) -> int:
        """In characters, with names folded and numbers whole."""
        columns = zip(*filter(None, [self.header, *self.rows]), strict=True)
        return sum(
            2 + max(len(part) for cell in column for part in _unbroken(cell, place < self.names))
            for place, column in enumerate(columns)
        )


def _unbroken(cell: str, is_name: bool) -> list[str]:
    return cell.split(" ") if is_name else [cell]


def _shown(value: Any) -> str:
    if isinstance(value, Integral) and not isinstance(value, bool):
        return f"{value:,}"
    if isinstance(value, Real) and not isinstance(value, bool):
        return number(float(value))
    return NOTHING if value is None else str(value)


def write_csv(path: Path, columns: Mapping[str, Iterable[Any]]) -> None:
    """Numbers in full, None and NaN as empty cells, and no text that a spreadsheet would run."""
    with atomically(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows(zip_longest(*(map(_cell, column) for column in columns.values())))


def _cell(value: Any) -> Any:
    if isinstance(value, Real | None):
        return value if value == value else None
    return inert(str(value))
