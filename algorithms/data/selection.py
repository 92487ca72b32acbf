"""The keys of `kind: file` that pick a variable, and columns or channels, out of a file."""

from __future__ import annotations

import fnmatch
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field

from algorithms.data.owners import natural
from algorithms.data.recording import AxisName
from netsim import InputError, Table, TableFormat

Column = str | int  # a heading, or a number from 1


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def _named_sites(value: Any) -> Any:
    return {str(site): own for site, own in value.items()} if isinstance(value, dict) else value


Columns = Annotated[
    tuple[Column, ...],
    BeforeValidator(listed, json_schema_input_type=tuple[Column, ...] | Column),
]
BySite = BeforeValidator(_named_sites)


class Selection(TableFormat):
    site: Column | None = Field(None, description="The column that names each row's site.")
    label: Column | None = Field(None, description="The column that names each row's class.")
    person: Column | None = Field(
        None,
        description="The column that names each row's person. In a folder, `folder` makes each "
        "subfolder a person, and `file` each file. Privacy then protects all of a person's rows.",
    )
    ignore: Columns = Field(
        (),
        description="Columns or channels that are not part of a sample, by name, by a pattern "
        "with *, or by number from 1. Quote a name that is a number.",
    )
    columns: Annotated[Columns | dict[str, Columns], BySite] = Field(
        (),
        description="A sample's columns or channels, in order; by default the rest. Sites whose "
        "names differ can each have their own, in a block of site: columns.",
    )
    variable: Annotated[str | dict[str, str] | None, BySite] = Field(
        None,
        description="The array or sheet to read, by name or by a pattern with *; by default the "
        "only one. It may be a block of site: name. `site`, `label` and `person` may name vectors "
        "beside an array.",
    )
    transpose: bool = Field(
        False, description="Set it if a column is a sample, as is usual in MATLAB."
    )
    axes: tuple[AxisName, ...] = Field(
        (),
        description="The name of each axis of an array or a plain TIFF, as in [y, x, channel]. By "
        "default they follow from `window` or `patch`.",
    )

    def of_site(self, site: object) -> Self:
        """With that site's own choice, of the keys that have one for each."""
        own = {}
        for key in ("columns", "variable"):
            if isinstance(block := getattr(self, key), dict):
                if str(site) not in block:
                    raise InputError(f"names nothing for site {site}", key)
                own[key] = block[str(site)]
        return self.model_copy(update=own)

    @property
    def wanted(self) -> str | None:
        """The `variable` of one site's file."""
        if isinstance(self.variable, dict):
            raise InputError("can differ only where each site has its own files", "variable")
        return self.variable

    @property
    def is_signal(self) -> bool:
        """Whether the rows of a table follow each other in time."""
        return False

    def tagged(self, table: Table) -> dict[str, Column]:
        """The columns that say something of each row, and are no part of it."""
        named = {"label": self.label, "site": self.site, "person": self.person}
        return {key: column for key, column in named.items() if column is not None}

    def tags(self, table: Table) -> dict[str, np.ndarray]:
        return {key: np.array(table.names(own), str) for key, own in self.tagged(table).items()}

    def picks(self, table: Table) -> bool:
        """Whether the user has said which columns make a sample."""
        return bool(self.columns or self.ignore)

    def picked(self, table: Table) -> list[int]:
        """The places of a sample's columns."""
        if isinstance(self.columns, dict):
            raise InputError("can differ only where each site has its own files", "columns")
        if self.columns:
            return [place for column in self.columns for place in _places(table, column)]
        named = [*self.tagged(table).values(), *self.ignore]
        apart = {n for own in named if own not in table.vectors for n in _places(table, own)}
        if table.headings and table.headings[0] in ("", "Unnamed: 0") and 0 not in apart:
            apart.add(0)
            table.notes.append(f"{table.path}: left out column 1, an index that has no heading")
        return [column for column in range(table.width) if column not in apart]

    def picked_channels(self, path: Path, names: Sequence[str]) -> list[int]:
        """The same among a recording's named channels."""
        import pandas as pd

        headings = [name or f"channel {number}" for number, name in enumerate(names, 1)]
        cells = pd.DataFrame(columns=range(len(names)))
        return self.picked(Table(path, cells, headings if any(names) else []))


def _places(table: Table, column: Column) -> list[int]:
    """A pattern's matches go by their names, so that their order in the file doesn't matter."""
    pattern = str(column).lower() if "*" in str(column) and column not in table.headings else None
    names = [own for own in table.headings if pattern and fnmatch.fnmatch(own.lower(), pattern)]
    return [table.find(name) for name in sorted(names, key=natural)] or [table.find(column)]
