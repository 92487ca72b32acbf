"""A user's own weight matrix: reading it, and checking that it averages."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from pathlib import Path

import networkx as nx
import numpy as np

from netsim.base.errors import InputError, suggest
from netsim.files import delimited
from netsim.files.cells import looks_numeric
from netsim.files.reading import reading, suffix
from netsim.files.tables import TableFormat
from netsim.graphs.names import as_sites

ROUNDING = 0.005  # by which a row may miss 1, as three times 0.333 does


def in_site_order(
    rows: Sequence[Sequence[float]] | np.ndarray, ids: Sequence[Hashable]
) -> np.ndarray:
    """A matrix without names follows the sites' numbers, or if they have names their order."""
    if len(rows) != len(ids) or any(len(row) != len(ids) for row in rows):
        widths = " or ".join(map(str, sorted({len(row) for row in rows}) or [0]))
        raise InputError(f"the matrix has {len(rows)} rows of {widths}, for {len(ids)} sites")
    numbered = all(isinstance(site, int) for site in ids)
    order = np.argsort(np.argsort(np.array(ids))) if numbered else np.arange(len(ids))
    return np.array(rows, float)[np.ix_(order, order)]


def read_matrix(path: Path, ids: Sequence[Hashable]) -> tuple[np.ndarray, list[str]]:
    """The matrix, by the sites' names if they head its columns, and notes on the file."""
    counting = list(map(str, range(len(ids))))  # as pandas heads columns without names
    if suffix(path) in (".csv", ".tsv", ".txt"):
        with reading(path):
            table = delimited.read(path, TableFormat())
        table.grouping_marks = ""  # no weight is in the thousands
        # Sites' names may be numbers, so it is the shape that tells headings.
        first = delimited.first_row(table)
        listed = set(first) >= set(map(str, ids)) or first[-len(ids) :] == counting
        words = not any(map(looks_numeric, first))
        table = delimited.with_headings(table, words or (listed and len(table) > len(ids)))
    else:
        table = TableFormat().read_table(path)
    words = any(not looks_numeric(str(cell)) for cell in table.cells.to_numpy()[:1, :1].flat)
    labelled = bool(table.headings) and (words or table.width == len(ids) + 1)
    matrix = table.numbers(range(labelled, table.width))
    try:
        ordered = in_site_order(matrix, ids)
        if table.headings[labelled:] not in ([], counting):
            columns = _places(table.headings[labelled:], ids)
            rows = _places(table.text(0), ids) if labelled else columns
            ordered = matrix[np.ix_(rows, columns)]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return ordered, table.notes


def _places(names: list[str], ids: Sequence[Hashable]) -> list[int]:
    places = {str(name): place for place, name in enumerate(as_sites(names))}
    for site in ids:
        if str(site) not in places:
            raise InputError(f"no row or column is named {str(site)!r}; {suggest(site, names)}")
    return [places[str(site)] for site in ids]


def check_matrix(matrix: np.ndarray, graph: nx.Graph) -> None:
    """Row i is what site i gives to each site. It may be negative, as optimal weights are."""
    ids = list(graph)

    def refuse(wrong: np.ndarray, problem: str) -> None:
        for i, j in np.argwhere(wrong)[:1]:
            found = f"site {ids[i]!r} gives {matrix[i, j]:g} to site {ids[j]!r}"
            raise InputError(f"{found}, {problem.format(back=matrix[j, i])}", "weights")

    if matrix.shape != (len(ids),) * 2:
        raise InputError(f"the matrix has shape {matrix.shape}, for {len(ids)} sites", "weights")
    refuse(~np.isfinite(matrix), "which is not a finite number")
    unheard = (nx.to_numpy_array(graph, weight=None).T + np.eye(len(ids))) == 0
    refuse(unheard & (np.abs(matrix) > 1e-9), "but no link joins them")
    sums = matrix.sum(axis=1)
    for i in np.flatnonzero(np.abs(sums - 1) > ROUNDING)[:1]:
        raise InputError(f"the row of site {ids[i]!r} sums to {sums[i]:g}, not to 1", "weights")
    if not graph.is_directed():
        lopsided = np.abs(matrix - matrix.T) > 1e-9
        refuse(lopsided, "but gets {back:g} from it; the matrix should be symmetric")
