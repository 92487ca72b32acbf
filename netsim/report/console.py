"""Paragraphs and tables on the terminal, with nothing in them read as markup."""

from __future__ import annotations

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from netsim.report.tables import Table
from netsim.report.text import printable

_RULE_UNDER_HEAD = rich.box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)


def show(*blocks: str | Table) -> None:
    """Print each block, with a blank line between them."""
    console = Console(markup=False, highlight=False, emoji=False)
    for place, block in enumerate(blocks):
        if place:
            console.print()
        console.print(_grid(block) if isinstance(block, Table) else Text(printable(block)))


def _grid(table: Table) -> rich.table.Table:
    grid = rich.table.Table(
        title=Text(printable(table.title)) if table.title else None,
        title_justify="left",
        box=_RULE_UNDER_HEAD,
        show_header=bool(table.header),
        show_edge=False,
        pad_edge=False,
    )
    for place, name in enumerate(table.header or [""] * len(table.rows[0])):
        justify = "left" if place < table.names else "right"
        grid.add_column(Text(printable(name)), justify=justify, overflow="fold")
    for row in table.rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    return grid
