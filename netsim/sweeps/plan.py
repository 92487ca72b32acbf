"""Every cell of a sweep, validated before any of them runs."""

from __future__ import annotations

import functools
import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from netsim.base.errors import InputError
from netsim.base.plugins import address
from netsim.experiment.experiment import Experiment, Progress
from netsim.experiment.hashes import by_folder, sha256
from netsim.experiment.source import Source
from netsim.sweeps.grid import Variations
from netsim.sweeps.manifest import Cell, Manifest, label_of
from netsim.sweeps.portable import Portable, without_defaults


@dataclass(frozen=True)
class Plan:
    manifest: Manifest
    scenarios: dict[str, Portable]  # by cell id
    sharing: dict[str, str]  # by cell id: equal for cells whose baselines are the same
    files: dict[str, str]  # every file that a worker needs: SHA-256, by full path
    data_hashes: dict[str, str]  # as results should list them

    @classmethod
    def of(cls, grid: Variations, progress: Progress = lambda *_: None) -> Plan:
        parsed = []  # first, since a mistake of this kind is found at once
        for levels, source in grid.cells():
            label = label_of(grid.factors, levels)
            with _in_cell(label, source):
                parsed.append((levels, label, source, source.parse()))
        path, block = grid.source.path, grid.block
        name = path.stem if path else "sweep"
        manifest = Manifest(
            name=name, trials=block.trials, metric=block.metric, axes=grid.factors, cells=[]
        )
        whole = {**grid.source.values, "sweep": block}, grid.fixed()
        manifest.scenario, manifest.changes = to_jsonable_python(whole, serialize_unknown=True)
        plan = cls(manifest, {}, {}, {}, {})
        relative = functools.partial(_relative, (path.parent if path else Path()).resolve())
        for done, (levels, label, source, scenario) in enumerate(parsed):
            progress("checking cells", done, len(parsed))
            with _in_cell(label, source):
                experiment = Experiment(scenario)
            kind = scenario.algorithm.kind.rpartition(":")[2]
            plan._add(experiment, label or kind, list(levels), relative)
        progress("checking cells", len(parsed), len(parsed))
        _check_distinct(manifest.cells)
        return plan

    def _add(
        self, experiment: Experiment, label: str, levels: list[int], relative: Callable[[str], str]
    ) -> None:
        portable = Portable.of(experiment.scenario)
        hashes = experiment.hashes()
        listed = by_folder(hashes, experiment.scenario.data)
        self.data_hashes.update(listed)
        modules = {str(file): sha256(file) for file in portable.modules()}
        code = {kind: _digest(code) for kind, code in portable.code().items()}
        each, files = (
            {relative(path): digest for path, digest in sorted((own | modules).items())} | code
            for own in (hashes, listed)
        )
        settings, seed = portable.moved(relative), experiment.scenario.seed
        name = _digest([without_defaults(experiment.scenario, settings), each])[:16]
        self.manifest.cells.append(
            Cell(id=name, label=label, levels=levels, seed=seed, settings=settings, files=files)
        )
        self.scenarios[name] = portable
        self.sharing[name] = (
            _baseline_key(experiment) if experiment.scenario.lone_baselines else name
        )
        self.files.update(hashes | modules)


@contextmanager
def _in_cell(label: str, source: Source) -> Iterator[None]:
    try:
        with source.locating():
            yield
    except InputError as error:
        if not label:
            raise
        raise InputError(f"{error}\nThat is in the cell {label}.") from error.__cause__


def _baseline_key(experiment: Experiment) -> str:
    """All that a lone site's run and its evaluation depend on: neither edges, links nor faults."""
    scenario, task = experiment.scenario, experiment.evaluator.task
    algorithms = {name: scenario.algorithm.baseline(name, task) for name in scenario.lone_baselines}
    return _digest(
        [
            {
                name: (address(type(alone)), alone.model_dump(mode="json", exclude={"compression"}))
                for name, alone in algorithms.items()
            },
            scenario.model_dump(mode="json", include={"seed", "data", "evaluation"}),
            experiment.evaluator.setting.private,
            scenario.compute.model_dump(mode="json", include={"speed"}),
            address(type(task)),
            experiment.topology.ids,
        ]
    )


def _check_distinct(cells: list[Cell]) -> None:
    by_id: dict[str, Cell] = {}
    by_label: dict[str, Cell] = {}
    for cell in cells:
        if (twin := by_id.setdefault(cell.id, cell)) is not cell:
            raise InputError(
                f"the cells {twin.label!r} and {cell.label!r} are the same scenario; keep one"
            )
        if by_label.setdefault(cell.label, cell) is not cell:
            raise InputError(
                f"two cells would both be called {cell.label!r}; "
                "write their values in the `sweep:` block as label: value"
            )


def _relative(folder: Path, path: str) -> str:
    return Path(path).relative_to(folder).as_posix() if Path(path).is_relative_to(folder) else path


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()
