"""What a sweep stores. The fields here are the formats of sweep.json and of each run's file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict

from netsim.experiment.result import Curve

FORMAT_VERSION = 1
FINISHED = ("completed", "budget")  # the statuses of the runs that means are taken over


class _Stored(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Level(_Stored):
    label: str  # such as loss=0.1
    short: str  # under the factor's title: 0.1
    values: list[bool | int | float | str]  # for each key of the factor, as results.csv shows it


class Factor(_Stored):
    """One entry of `vary`."""

    keys: list[str]
    title: str
    ordered: bool  # its first key takes distinct numbers, or quantities such as 10ms
    levels: list[Level]


class Cell(_Stored):
    id: str  # its folder in runs/: a hash of each file and of the `settings` that are not defaults
    label: str
    levels: list[int]  # its place on each factor
    seed: int  # of trial 0
    # A path in the scenario's folder is relative to it, so that a study can move.
    settings: dict[str, Any]
    files: dict[str, str]  # SHA-256, by path; a folder of data has one for all of its files


class Manifest(_Stored):
    format_version: int = FORMAT_VERSION
    name: str
    trials: int
    metric: str | None
    axes: list[Factor]
    cells: list[Cell]
    # To repeat it: the scenario with its whole `sweep:` block, and what was set from outside.
    scenario: dict[str, Any] = {}
    changes: dict[str, Any] = {}

    @property
    def varied(self) -> list[str]:
        return [key for factor in self.axes for key in factor.keys]

    def values(self, cell: Cell) -> dict[str, Any]:
        """Of the varied keys."""
        return {
            key: value
            for factor, level in zip(self.axes, cell.levels, strict=True)
            for key, value in zip(factor.keys, factor.levels[level].values, strict=True)
        }


class Run(_Stored):
    """One trial of one cell. Without a `task` it gave no result, and a resumed sweep retries it."""

    status: str
    cause: str | None = None
    warnings: list[str] = []
    task: str | None = None
    headline: str = ""
    higher_is_better: list[str] = []
    columns: dict[str, bool | int | float | str | None] = {}  # of results.csv
    curves: dict[str, Curve] = {}  # by "network", "centralized" and "local"
    by_clock: bool = False
    wall_time_s: float = 0
    versions: dict[str, str] = {}
    data_hashes: dict[str, str] = {}


Runs = dict[tuple[str, int], Run]  # by cell id and trial


@dataclass(frozen=True)
class Contents:
    """A sweep, and those of its runs that have ended."""

    manifest: Manifest
    runs: Runs

    @property
    def total(self) -> int:
        return len(self.manifest.cells) * self.manifest.trials

    def in_order(self) -> Iterator[tuple[Cell, int, Run]]:
        for cell in self.manifest.cells:
            for trial in range(self.manifest.trials):
                if run := self.runs.get((cell.id, trial)):
                    yield cell, trial, run

    def finished(self) -> Iterator[tuple[Cell, int, Run]]:
        return (entry for entry in self.in_order() if entry[2].status in FINISHED)


def label_of(factors: Sequence[Factor], levels: Sequence[int]) -> str:
    return ", ".join(
        factor.levels[level].label for factor, level in zip(factors, levels, strict=True)
    )
