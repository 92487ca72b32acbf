"""A sweep on disk: sweep.json, and in runs/ a folder for each cell with a file for each trial."""

from __future__ import annotations

import shutil
from pathlib import Path

from pydantic import ValidationError

from netsim.base.errors import InputError
from netsim.base.writing import write_text
from netsim.experiment.source import write_yaml
from netsim.experiment.store import check_destination, read_versioned, reading
from netsim.sweeps.labels import leaves
from netsim.sweeps.manifest import FORMAT_VERSION, Cell, Contents, Manifest, Run, Runs
from netsim.sweeps.plan import Plan

TABLES = ("results.csv", "summary.csv", "curves.csv")
WAY_OUT = "choose another folder, or pass --overwrite"


def prepare(folder: Path, plan: Plan, overwrite: bool) -> Runs:
    """Make `folder` this sweep's, and return the runs in it that need not run again."""
    ours = (folder / "sweep.json").exists()
    check_destination(folder, overwrite or ours)
    if overwrite:
        _clear(folder)
    elif ours:
        _check_unchanged(folder, plan.manifest)
    elif taken := [name for name in TABLES if (folder / name).exists()]:
        raise InputError(f"{folder} already holds {taken[0]}; {WAY_OUT}")
    write_text(folder / "sweep.json", plan.manifest.model_dump_json())
    for cell in plan.manifest.cells:
        write_text(folder / scenario_file(cell), write_yaml(plan.scenarios[cell.id].settings))
    return {key: run for key, run in _read_runs(folder, plan.manifest).items() if run.task}


def scenario_file(cell: Cell) -> str:
    return f"runs/{cell.id}/scenario.yaml"


def save_run(folder: Path, cell: Cell, trial: int, run: Run) -> None:
    write_text(_run_file(folder, cell, trial), run.model_dump_json())


def read(folder: Path) -> Contents:
    manifest = _read_manifest(folder)
    return Contents(manifest, _read_runs(folder, manifest))


def _read_manifest(folder: Path) -> Manifest:
    with reading("a sweep", folder / "sweep.json"):
        return read_versioned(Manifest, folder / "sweep.json", FORMAT_VERSION)


def _read_runs(folder: Path, manifest: Manifest) -> Runs:
    """A file that a power cut left damaged counts as a run still to do."""
    runs = {}
    for cell in manifest.cells:
        for trial in range(manifest.trials):
            try:
                text = _run_file(folder, cell, trial).read_bytes()
                runs[cell.id, trial] = Run.model_validate_json(text)
            except (FileNotFoundError, ValidationError):
                continue
    return runs


def _run_file(folder: Path, cell: Cell, trial: int) -> Path:
    return folder / "runs" / cell.id / f"{trial}.json"


def _clear(folder: Path) -> None:
    """Only what netsim wrote: the folder may hold other things, in runs/ too."""
    for cell in folder.glob(f"runs/{'[0-9a-f]' * 16}"):
        shutil.rmtree(cell)
    for name in (*TABLES, "result.json"):
        (folder / name).unlink(missing_ok=True)


def _check_unchanged(folder: Path, manifest: Manifest) -> None:
    """A sweep may gain values and trials. Runs that it would leave out mean that it is another."""
    wanted = {cell.id: cell for cell in manifest.cells}
    for old in _read_manifest(folder).cells:
        if not any((folder / "runs" / old.id).glob("*.json")):
            continue
        if old.id in wanted:
            changes = _changes(old, wanted[old.id])  # defaults, if any
        elif namesake := next((cell for cell in manifest.cells if cell.label == old.label), None):
            changes = _changes(old, namesake) or _changes(old, namesake, new_keys=True)
        else:
            changes = [f"it has the cell {old.label!r}, and this one does not"]
        if changes or old.id not in wanted:
            what = "; ".join(changes[:3]) or "a setting has changed"
            raise InputError(f"{folder} holds another sweep: {what}; {WAY_OUT}")


def _changes(old: Cell, new: Cell, new_keys: bool = False) -> list[str]:
    before, after = leaves(old.settings), leaves(new.settings)
    return [
        f"{key} was {before.get(key, 'not set')} and is now {after.get(key, 'not set')}"
        for key in (before | after if new_keys else before)
        if before.get(key) != after.get(key)
    ] + [
        f"{path} has changed"
        for path in old.files | new.files
        if old.id != new.id and old.files.get(path) != new.files.get(path)
    ]
