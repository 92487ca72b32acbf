"""The tables of scores, classes and codes that `netsim apply` writes."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from netsim import Chart, InputError, inert

ARRAYS = (".npy", ".csv")


class Applied(NamedTuple):
    """What a task did, for the terminal and the page."""

    answer: str
    blocks: list[str | Chart | dict[str, Any]]
    notes: list[str]


def check_suffix(out: Path, suffixes: tuple[str, ...]) -> None:
    if out.suffix.lower() not in suffixes:
        raise InputError(
            f"{out.name} should end in {', '.join(suffixes[:-1])} or {suffixes[-1]}", "--out"
        )


def write_columns(out: Path, array: np.ndarray, table: pd.DataFrame) -> None:
    """`array` as .npy, or `table` as .csv."""
    if out.suffix.lower() == ".csv":
        names = table.select_dtypes(exclude="number")
        table.assign(**names.map(inert)).to_csv(out, index=False)
    else:
        with out.open("wb") as file:
            np.save(file, array, allow_pickle=False)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"
