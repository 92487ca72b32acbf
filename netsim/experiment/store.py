"""Results on disk."""

from __future__ import annotations

import itertools
import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from netsim.base.errors import InputError
from netsim.base.writing import atomically
from netsim.experiment.result import FORMAT_VERSION, Result
from netsim.experiment.source import read_yaml, write_yaml

M = TypeVar("M", bound=BaseModel)
FILES = (
    "scenario.yaml",
    "state.npz",
    "adapted.npz",
    "result.json",
    "report.html",
    "figures",
    "trace.json",
)
ADAPTED = "adapted."  # begins the names of the arrays that are in adapted.npz
CHECKPOINT = "checkpoint.pickle"


def check_destination(folder: Path, overwrite: bool) -> None:
    """Before a run, so that no work is lost to a folder that can't take it."""
    if not overwrite and (taken := [name for name in FILES if (folder / name).exists()]):
        raise InputError(
            f"{folder} already holds {taken[0]}; choose another folder, or pass --overwrite"
        )
    nearest = next(
        path for path in (folder.absolute(), *folder.absolute().parents) if path.exists()
    )
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"can't write to {folder}: {nearest} is not a writable folder")


def new_folder(stem: Path) -> Path:
    """Make `stem`, or if that is taken `stem-2`, `stem-3` and so on."""
    for number in itertools.count(1):
        folder = stem.with_name(f"{stem.name}-{number}") if number > 1 else stem
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        return folder
    raise AssertionError


def save(result: Result, folder: Path) -> None:
    """result.json comes last, so a folder that has one is complete.

    Sites' own models have a file of their own, since no privacy guarantee covers them.
    """
    own = {name: array for name, array in result.arrays.items() if name.startswith(ADAPTED)}
    shared = {name: array for name, array in result.arrays.items() if name not in own}
    with (
        atomically(folder / "result.json") as summary,
        atomically(folder / "state.npz") as state,
        atomically(folder / "scenario.yaml") as scenario,
    ):
        scenario.write_text(write_yaml(result.scenario), encoding="utf-8")
        np.savez(state, allow_pickle=False, **shared)
        # One key a line: readable, without a line for every number of a long table.
        items = json.loads(result.model_dump_json()).items()
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in items)
        summary.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
        for replaced in ("result.json", "adapted.npz"):
            (folder / replaced).unlink(missing_ok=True)
        if own:
            with atomically(folder / "adapted.npz") as adapted:
                np.savez(adapted, allow_pickle=False, **own)
    result.folder = folder


def load(folder: str | os.PathLike) -> Result:
    """Read a stored run. No plug-in is imported, and nothing is unpickled."""
    folder = Path(folder)
    with reading("a result", folder / "result.json"):
        result = read_versioned(Result, folder / "result.json", FORMAT_VERSION)
        for file in (folder / "state.npz", *folder.glob("adapted.npz")):
            with np.load(file, allow_pickle=False) as arrays:
                result.arrays = result.arrays | dict(arrays)
        scenario = folder / "scenario.yaml"
        result.scenario, _ = read_yaml(scenario.read_bytes(), str(scenario))
    result.folder = folder
    return result


def read_versioned(model: type[M], path: Path, newest: int) -> M:
    stored = json.loads(path.read_bytes())
    if (version := stored["format_version"]) > newest:
        raise InputError(f"it has format {version}, and this netsim reads {newest}")
    return model.model_validate(stored)


@contextmanager
def reading(what: str, path: Path) -> Iterator[None]:
    """Turn whatever is wrong with `path`, or a file beside it, into an `InputError`."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise InputError(f"{path} is damaged: {key}: {first['msg']}") from None
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"can't read {what} from {path.parent}: {error}") from None
