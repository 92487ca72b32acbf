"""From a scenario and its `sweep:` block to the cells of a grid."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from netsim.base import limits
from netsim.base.errors import InputError
from netsim.experiment.source import Source
from netsim.experiment.sweep.block import SweepBlock, keys_of
from netsim.experiment.sweep.labels import is_block, labels, shown
from netsim.experiment.sweep.manifest import Axis, Level

RUNS = 1_000_000


@dataclass(frozen=True)
class Grid:
    source: Source
    block: SweepBlock
    axes: list[Axis]
    changes: list[list[dict[str, Any]]]  # for each level of each axis, by dotted key

    @classmethod
    def of(cls, source: Source, vary: Mapping[str, Any] | None = None, **settings: Any) -> Grid:
        """`vary` adds to the file's entries, and `settings` replace its `trials` and `metric`."""
        with source.locating():
            block = _merged(source, vary, settings)
        cells = math.prod(map(len, block.vary.values()))
        limits.at_most(limits.SWEEP_CELLS, cells, "cells in a sweep")
        limits.at_most(RUNS, cells * block.trials, "runs in a sweep")
        entries = [_axis(keys_of(entry), values) for entry, values in block.vary.items()]
        return cls(source, block, [axis for axis, _ in entries], [rows for _, rows in entries])

    def cells(self) -> Iterator[tuple[tuple[int, ...], Source]]:
        """Each cell's level on every axis, and its scenario."""
        varied = [tuple(key.split(".")) for axis in self.axes for key in axis.keys]
        # `--set algorithm.iterations=5` holds in every cell, also where `algorithm` is replaced.
        kept = {
            ".".join(key): _at(self.source.values, key)
            for key in self.source.changed
            if any(key[: len(block)] == block for block in varied)
        }
        for levels in itertools.product(*(range(len(rows)) for rows in self.changes)):
            changes = dict(kept)
            for rows, level in zip(self.changes, levels, strict=True):
                changes |= rows[level]
            outermost_first = dict(sorted(changes.items(), key=lambda item: item[0].count(".")))
            yield levels, self.source.with_values({"sweep": None, **outermost_first})


def _merged(source: Source, vary: Mapping[str, Any] | None, settings: dict[str, Any]) -> SweepBlock:
    try:
        written = SweepBlock.parse(source.values.get("sweep") or {})
    except InputError as error:
        raise error.under("sweep") from None
    given = {name: value for name, value in settings.items() if value is not None}
    asked = SweepBlock.parse({"vary": vary or {}, **given})
    fixed = {".".join(key) for key in source.changed}
    added = {key for entry in asked.vary for key in keys_of(entry)}
    if both := sorted(fixed & added):
        raise InputError(f"{both[0]} is both set and varied; keep one of them")
    entries = {}
    for entry, values in written.vary.items():
        left = [key for key in keys_of(entry) if key not in fixed | added]
        if len(left) == len(keys_of(entry)):
            entries[entry] = values
        elif left:
            problem = f"these keys vary together, so set or vary {left[0]} too"
            raise InputError(problem, "sweep", "vary", entry)
        elif entry in asked.vary:
            entries[entry] = asked.vary[entry]
    newer = {name: getattr(asked, name) for name in given}
    return written.model_copy(update={"vary": entries | asked.vary, **newer})


def _axis(keys: list[str], values: list[Any] | dict[str, Any]) -> tuple[Axis, list[dict[str, Any]]]:
    names = list(values) if isinstance(values, dict) else None
    rows = list(values.values()) if isinstance(values, dict) else values
    rows = rows if len(keys) > 1 else [[value] for value in rows]
    columns, parts = [], []
    for key, column in zip(keys, zip(*rows, strict=True), strict=True):
        if any(map(is_block, column)):
            columns.append(names or labels(column))
            parts.append([f"{key}=none" if name == "none" else name for name in columns[-1]])
        else:
            numbers = all(isinstance(value, int | float) for value in column)
            columns.append([value if numbers else shown(value) for value in column])
            prefix = "" if key == "algorithm.kind" else f"{key}="
            parts.append([prefix + shown(value) for value in column])
    names = names or [", ".join(row) for row in zip(*parts, strict=True)]
    levels = [
        Level(label=name, values=list(row))
        for name, row in zip(names, zip(*columns, strict=True), strict=True)
    ]
    return Axis(keys=keys, levels=levels), [dict(zip(keys, row, strict=True)) for row in rows]


def _at(values: Any, key: tuple[str, ...]) -> Any:
    for name in key:
        values = values[name] if isinstance(values, dict) else values[int(name)]
    return values
