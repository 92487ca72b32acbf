"""The one way in for tables: samples, edge lists, weights and measured delays."""

from __future__ import annotations

import fnmatch
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from netsim.base import limits
from netsim.base.errors import InputError, require, suggest
from netsim.files import arrays, delimited
from netsim.files.arrays import Arrays as Arrays
from netsim.files.cells import Table as Table
from netsim.files.reading import reading, suffix

if TYPE_CHECKING:
    from pandas import DataFrame

_OTHER_FORMATS = (".xls", ".ods", ".h5", ".hdf5", ".json", ".zip", ".pkl", ".pickle")
WORKBOOK_GROWTH = 100  # bytes of memory for a byte of the zipped file


class TableFormat(delimited.TextFormat):
    """How a text table is written. Inherit from it to give a block these keys and `read_table`."""

    def read_table(
        self,
        path: Path,
        variable: str | None = None,
        *,
        transpose: bool = False,
        as_stored: bool = False,
    ) -> Table:
        """Read text, .parquet, .npy, or a `variable` of .npz, .mat or .xlsx, where it is a sheet.

        Nothing is unpickled. With `as_stored`, an array keeps its type, and a large .npy is mapped
        and not read.
        """
        kind = suffix(path)
        if kind in _OTHER_FORMATS:
            raise InputError(f"can't read {path}: save it as .csv, .xlsx, .parquet or .npy")
        with reading(path):
            if kind in (".npy", ".npz", ".mat"):
                found = Arrays.read(path)
                return found.table(found.choose(variable), transpose, as_stored)
            if transpose:
                raise InputError(f"{path} is a table; only .npy, .npz and .mat can be transposed")
            if kind in (".parquet", ".pq"):
                return arrays.read_parquet(path)
            cells = self._sheet(path, variable) if kind == ".xlsx" else delimited.read(path, self)
            return delimited.with_headings(cells, self.header)

    def _sheet(self, path: Path, name: str | None) -> Table:
        """Its cells are taken as text, so titles and headings are found as in any table."""
        limits.fit_in_memory(WORKBOOK_GROWTH * path.stat().st_size, f"reading {path}")
        sheets = _sheets(path)
        filled = [own for own, cells in sheets.items() if cells.notna().any(axis=None)]
        names = (filled or list(sheets)[:1]) if name is None else fnmatch.filter(sheets, name)
        if not names:
            raise InputError(f"{path} has no sheet {name!r}; {suggest(name or '', sheets)}")
        if len(names) > 1:
            raise InputError(f"{path} has the sheets {', '.join(names)}; name one as `variable`")
        mark = self.decimal or "."  # of numbers that were typed in as text
        form = self.model_copy(update={"separator": ",", "decimal": mark})
        cells = sheets[names[0]].fillna("")
        cells = cells.map(lambda x: str(x).replace(".", mark) if isinstance(x, float) else str(x))
        table = delimited.parse(cells.to_csv(header=False, index=False), path, form)
        table.sheet = names[0]
        return table


def _sheets(path: Path) -> dict[str, DataFrame]:
    """pandas' own reader would take an error such as #DIV/0! for a missing value."""
    import pandas as pd

    load = require("openpyxl", "excel").load_workbook
    with closing(load(path, read_only=True, data_only=True, keep_links=False)) as book:
        sheets = {}
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # which some programs state wrongly
            cells = pd.DataFrame([dict(enumerate(row)) for row in sheet.values], dtype=object)
            sheets[sheet.title] = cells.loc[: cells.last_valid_index()]  # rows below are formatting
    return sheets
