"""Tables with a link in each row, and how to tell that a table may be something else."""

from __future__ import annotations

import itertools
import re
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np

from netsim.base.errors import InputError
from netsim.files import delimited
from netsim.files.cells import Table, lookalikes, looks_numeric
from netsim.files.tables import TableFormat
from netsim.graphs.graph_files import Attributes, Records, within_limits

Column = str | int
END_HEADINGS = (("source", "target"), ("from", "to"), ("src", "dst"), ("node1", "node2"))
_OF_A_LINK = re.compile(r"(link|edge|row)(id|no|nr|num|number|name)?|index|unnamed0")
_QUANTITY = re.compile(r"(weight|cost|latency|delay|rtt|dist|length|bandwidth|capacity).*|ms|km|w")
_OTHER_LAYOUTS = "set `layout` to edges, matrix or adjacency"


def read(
    text: str,
    path: Path,
    form: TableFormat,
    ends: tuple[Column, Column] | None,
    latency: Column | None,
    assumed: bool,
) -> Records:
    """If it is only `assumed` to be an edge list, it must plainly be one."""
    within_limits(0, text.count("\n"), path)
    if not form.separator:
        _check_names_are_whole(text[:100_000], path, assumed and not ends)
    if re.search(r"^[^\s,;]+ [^\s,;]+ \{.*\}\s*$", text[:10_000], re.MULTILINE):
        # networkx's own form, with a dictionary after each pair, does not say if it is directed.
        graph = nx.parse_edgelist(text.splitlines(), create_using=nx.MultiDiGraph)
        return replace(Records.of(graph), directed=False)
    table = delimited.parse(text, path, form, ragged=True)
    if table.width < 2:
        raise InputError(
            f"{path}: an edge list has two sites in each row; check `separator` and `layout`"
        )
    plain = ends or not assumed or _named_ends(delimited.first_row(table))
    if not plain:
        _check_layout(table, headed=bool(form.header), weighted=latency is not None)
    named = any(isinstance(end, str) for end in ends or ())
    table = delimited.with_headings(
        table, (named or _has_headings(table)) if form.header is None else form.header
    )
    if ends:
        columns = [table.find(end) for end in ends]
    elif not (columns := _named_ends(table.headings)):
        indexed = len(table.headings) > 2 and not table.headings[0]  # by pandas' or R's numbers
        columns = [int(indexed), indexed + 1]
        if assumed or table.headings:
            _check_ends(table, columns[0], latency)
    pairs = list(zip(*map(table.text, columns), strict=True))
    nodes: dict[Hashable, Attributes] = {name: {} for pair in pairs for name in pair}
    table.notes += lookalikes(table.path, map(str, nodes))
    return Records(nodes, [(a, b, {}) for a, b in pairs], notes=table.notes, table=table)


def _named_ends(headings: list[str]) -> list[int]:
    plain = list(map(_plain, headings))
    pair = next((pair for pair in END_HEADINGS if set(pair) <= set(plain)), ())
    return [plain.index(end) for end in pair]


def _has_headings(table: Table) -> bool:
    """Sites' names are words too, so words in the first row are not enough to go by."""
    first = delimited.first_row(table)
    if _named_ends(first):
        return True
    if any(map(looks_numeric, first)) or len(table) == 1:
        return False
    if any(delimited.above_numbers(table).values()):
        return True
    if set(first[:2]) & {cell.strip() for cell in table.cells.iloc[1:, :2].to_numpy().flat}:
        return False
    raise InputError(
        f"{table.path}, row {table.cells.index[0]}: {first[0]!r} and {first[1]!r} may be "
        "headings, or sites that are joined to no other; set `header`"
    )


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).lower()


def _check_names_are_whole(text: str, path: Path, assumed: bool) -> None:
    """networkx joins names by a space, even those that hold one, such as (0, 1) or New York."""
    tuples = r"^\([^()\n]*, [^()\n]*\) \(.*"
    words = r"^[^\s#,;|{]+(?: [^\s,;|{]+){2,} \{.*\}\s*$"
    doubtful = re.findall(f"{tuples}|{words}", text, re.MULTILINE)
    if assumed and not re.search(r"[\t,;|]", text):
        rows = [line.partition("#")[0].split() for line in text.splitlines()]
        names = {name for row in rows for name in row[:2] if not looks_numeric(name)}
        doubtful += [" ".join(row) for row in rows if names.intersection(row[2:])]
    if doubtful:
        raise InputError(
            f"{path}: {doubtful[0].strip()!r:.60} has more than two names, or names with spaces; "
            'write it with delimiter=";" and set separator: ";", or check `layout`'
        )


def _check_layout(table: Table, headed: bool, weighted: bool) -> None:
    """Refuse a table that has the look of a matrix, of an adjacency list, or of counts on top."""
    rows = [[cell.strip() for cell in row] for row in table.cells.to_numpy()]
    if _is_like_a_matrix(rows):
        raise InputError(f"{table.path} may be an adjacency matrix; {_OTHER_LAYOUTS}")
    if headed:
        return
    if len(rows) > 1 and _counts_the_rest(rows[0], rows[1:]):
        raise InputError(
            f"{table.path}, row {table.cells.index[0]}: {' '.join(rows[0]).strip()!r} may count "
            f"the sites and links; set skip_rows: {table.cells.index[0]}, or if it is a link, "
            "layout: edges"
        )
    if not weighted and _is_like_an_adjacency_list(rows):
        raise InputError(f"{table.path} may list each site's neighbours; {_OTHER_LAYOUTS}")


def _is_like_a_matrix(rows: list[list[str]]) -> bool:
    """Square, but for names above or beside it, and with entries such as a graph's matrix has."""
    import pandas as pd

    height, width = len(rows), len(rows[0])
    if width < 3 or abs(height - width) > 1:
        return False
    sides = [{row[end] for row in rows[1:]} for end in (0, -1)]
    if height == width > 3 and any(len(own & set(rows[0])) == width - 1 for own in sides):
        return True
    side = min(height, width)
    cells = [cell.replace(",", ".") or "0" for row in rows[-side:] for cell in row[-side:]]
    matrix = pd.to_numeric(np.array(cells, object), errors="coerce").reshape(side, side)
    if np.isnan(matrix).mean() > 0.2:
        return False
    matrix = np.nan_to_num(matrix, posinf=0, neginf=0)
    hollow, binary = not matrix.diagonal().any(), np.isin(matrix, (0, 1)).all()
    averaging = np.allclose(matrix.sum(axis=1), 1, atol=0.01)
    return side > 2 and bool(hollow or binary or averaging or np.array_equal(matrix, matrix.T))


def _counts_the_rest(first: list[str], rest: list[list[str]]) -> bool:
    """As `sites`, `sites links`, `links sites`, or Matrix Market's `sites sites links`."""
    if not all(cell.isdecimal() for cell in first if cell):
        return False
    counts = [int(cell) for cell in first if cell]
    sites = len({name for row in rest for name in row[:2]})
    if len(counts) == 1:
        return counts[0] in (sites, len(rest))
    return counts in ([sites, len(rest)], [len(rest), sites], [sites, sites, len(rest)])


def _is_like_an_adjacency_list(rows: list[list[str]]) -> bool:
    """Each site heads one row. Rows differ in length, or sites list each other."""
    peers = {row[0]: [cell for cell in row[1:] if cell] for row in rows}
    if len(peers) < len(rows) or any(len({a, *own}) <= len(own) for a, own in peers.items()):
        return False
    lengths = set(map(len, peers.values()))
    if 0 in lengths:
        return True
    if len(lengths) > 1:
        names = {name for row in rows for name in row[:2]}
        return any(name in names for own in peers.values() for name in own[1:])
    mutual = [a in peers.get(b, ()) for a, own in peers.items() for b in own]
    return lengths != {1} and 2 * sum(mutual) > len(mutual)


def _check_ends(table: Table, first: int, latency: Column | None) -> None:
    """Refuse to take the column `first` and the next if the former may describe the link."""
    headings = list(map(_plain, table.headings)) or [""] * table.width
    others = [
        column
        for column in range(first + 1, min(table.width, 8))
        if not _QUANTITY.fullmatch(headings[column]) and latency != column + 1
        if str(latency).casefold() != (table.headings or headings)[column].casefold()
    ]
    if len(others) < 2:
        return
    cells = {
        n: [cell.strip() for cell in table.cells.iloc[:, n]] for n in (first, first + 1, *others)
    }
    own = set(cells[first])
    pair = tuple(others[:2]) if _OF_A_LINK.fullmatch(headings[first]) else None
    if len(own) == len(table) or own.isdisjoint(cells[first + 1]):
        pairs = itertools.combinations(others, 2)
        pair = next(((a, b) for a, b in pairs if _make_a_network(cells[a], cells[b])), pair)
    if pair:
        taken, other = (
            f"ends: [{', '.join(table.headings[n] if table.headings else str(n + 1) for n in two)}]"
            for two in ((first, first + 1), pair)
        )
        raise InputError(
            f"{table.path} does not show which columns hold a link's two sites; "
            f"set {other} or {taken}"
        )


def _make_a_network(left: list[str], right: list[str]) -> bool:
    if "" in left or "" in right or set(left).isdisjoint(right):
        return False
    graph: nx.Graph[str] = nx.Graph(list(zip(left, right, strict=True)))
    return not nx.number_of_selfloops(graph) and nx.is_connected(graph)
