"""Paragraphs and tables on the terminal, with nothing in them read as markup."""

from __future__ import annotations

import re

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from netsim.report.tables import Tabulation
from netsim.report.text import printable

WIDEST_NUMBER = 17
_RULE_UNDER_HEAD = rich.box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)
_UNBROKEN = re.compile(r"(?<=\d) (?=([kMGT]?B|[num]?s)\b)|((?<=\brow)|(?<=\bcolumn)) (?=\d)")
_GLUE = "\ue000"  # stands for a space while lines are broken; rich breaks at a no-break space too


def show(*blocks: str | Tabulation) -> None:
    """Print each block, with a blank line between them."""
    console = Console(markup=False, highlight=False, emoji=False)
    with console.capture() as capture:
        for place, block in enumerate(blocks):
            if place:
                console.print()
            console.print(_grid(block) if isinstance(block, Tabulation) else _text(block))
    print(re.sub(r" +$", "", capture.get().replace(_GLUE, " "), flags=re.MULTILINE), end="")


def _text(text: str) -> Text:
    return Text(_UNBROKEN.sub(_GLUE, printable(text)))


def _grid(table: Tabulation) -> rich.table.Table:
    grid = rich.table.Table(
        title=_text(table.title) if table.title else None,
        title_justify="left",
        box=_RULE_UNDER_HEAD,
        show_header=bool(table.header),
        show_edge=False,
        pad_edge=False,
    )
    for place, name in enumerate(table.header or [""] * len(table.rows[0])):
        if place < table.names:
            grid.add_column(_text(name), overflow="fold")
        else:
            grid.add_column(
                _text(name), overflow="fold", justify="right", width=_widest(table, place)
            )
    for row in table.rows:
        grid.add_row(*map(_text, row))
    return grid


def _widest(table: Tabulation, column: int) -> int:
    """A fixed width, so that names are folded to make room and numbers are not."""
    rows = [table.header, *table.rows] if table.header else table.rows
    return min(WIDEST_NUMBER, max(_text(row[column]).cell_len for row in rows))
