"""Excel's workbooks. A new one is written through openpyxl, which also reads them."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.dom import minidom
from zipfile import ZipFile

import netsim
from algorithms.data.formats import is_own
from algorithms.data.formats.tables import Tabular, as_frame, changes
from algorithms.data.recording import Recording
from netsim import InputError, Table

GROWTH = 50  # bytes of memory for a byte of a sheet's XML
_FORMULA = re.compile(rb"<(\w+:)?f[ >/]")


class Workbook(Tabular):
    name = "a workbook"
    suffixes = (".xlsx",)

    def surroundings(self, table: Table) -> dict[str, None]:
        return {"sheets and formatting": None}

    def loses(self, recording: Recording, path: Path) -> set[str]:
        if not is_own(recording, path):
            kind = recording.values.dtype
            rounded = kind.kind == "f" or kind.itemsize > 4  # openpyxl writes 16 digits
            return super().loses(recording, path) | ({"last digits"} if rounded else set())
        with ZipFile(recording.path) as book:
            sheets = map(book.read, _sheets(recording.path).values())
            return {"formulas' stored results"} if any(map(_FORMULA.search, sheets)) else set()

    def write(self, recording: Recording, path: Path) -> None:
        """openpyxl drops charts and more from a workbook, so the input's own parts are copied."""
        if not is_own(recording, path):
            return _new_book(recording).save(path)
        sheets = _sheets(recording.path)
        changed = sheets[recording.source.table.sheet]
        with ZipFile(recording.path) as old, ZipFile(path, "w") as new:
            for part in old.infolist():
                name, content = part.filename, old.read(part)
                if name == changed or (name in sheets.values() and _FORMULA.search(content)):
                    netsim.fit_in_memory(GROWTH * len(content), f"writing {path.name}")
                    sheet = minidom.parseString(content)
                    if name == changed:
                        _set_cells(sheet, recording)
                    _forget_results(sheet)
                    content = sheet.toxml("UTF-8", standalone=True)
                new.writestr(part, content)
        return None


def _new_book(recording: Recording) -> Any:
    book, frame = netsim.require("openpyxl", "excel").Workbook(), as_frame(recording)
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False)
    for row in [tuple(frame.columns)] * bool(recording.channels) + list(rows):
        book.active.append(row)
    for cell in (cell for row in book.active.rows for cell in row if cell.data_type == "f"):
        cell.data_type = "s"  # text that begins with = is still text
    return book


def _sheets(path: Path) -> dict[str, str]:
    """The part of the file that holds each."""
    reader = netsim.require("openpyxl.reader.excel", "excel").ExcelReader(path, read_only=True)
    with reader.archive:
        reader.read_manifest()
        reader.read_workbook()
        return {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}


def _set_cells(sheet: Any, recording: Recording) -> None:
    names = netsim.require("openpyxl.utils.cell", "excel")
    (data,) = sheet.getElementsByTagNameNS("*", "sheetData")
    rows, cells = _Children(data, "row", int), {}
    for row, column, value in changes(recording):
        if row not in cells:
            cells[row] = _Children(
                rows.at(row, str(row)), "c", lambda r: names.coordinate_to_tuple(r)[1]
            )
        cell = cells[row].at(column + 1, name := f"{names.get_column_letter(column + 1)}{row}")
        if cell.getElementsByTagNameNS("*", "f"):
            raise InputError(
                f"{recording.path} has a formula in {name}; leave its column out, or write .csv"
            )
        cell.setAttribute("t", "n")
        cell.childNodes.clear()
        cell.appendChild(_element(cell, "v")).appendChild(sheet.createTextNode(repr(value)))


def _forget_results(sheet: Any) -> None:
    """They would be those of the old values. Excel works out any that it doesn't find."""
    for formula in sheet.getElementsByTagNameNS("*", "f"):
        for result in formula.parentNode.getElementsByTagNameNS("*", "v"):
            formula.parentNode.removeChild(result)


class _Children:
    """A sheet's rows or a row's cells, by their numbers from 1. Empty ones need not be stored."""

    def __init__(self, parent: Any, kind: str, number_of: Callable[[str], int]) -> None:
        self._parent, self._kind, self._found, number = parent, kind, dict[int, Any](), 0
        for child in parent.getElementsByTagNameNS("*", kind):
            number = number_of(name) if (name := child.getAttribute("r")) else number + 1
            self._found[number] = child

    def at(self, number: int, name: str) -> Any:
        if number not in self._found:
            following = min((own for own in self._found if own > number), default=0)
            self._found[number] = child = _element(self._parent, self._kind)
            child.setAttribute("r", name)
            self._parent.insertBefore(child, self._found.get(following))
        return self._found[number]


def _element(parent: Any, kind: str) -> Any:
    name = f"{parent.prefix}:{kind}" if parent.prefix else kind
    return parent.ownerDocument.createElementNS(parent.namespaceURI, name)
