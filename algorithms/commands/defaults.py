"""What `netsim learn` chooses when it is not told."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from algorithms.data.owners import natural
from algorithms.models.sparse import SHORT
from algorithms.models.subspaces import Subspaces
from netsim import InputError

LAPS, FEWEST_STOPS, MOST_STOPS = 7, 50, 150  # past these, more laps buy little
FOR_ACCURACY = {"rounding": 0.001, "remembered": 20}
FOR_LONG_CODES = {"rounding": 0.0004, "remembered": 50}  # with which sites undo each other more
MOST_SUBSPACES, MOST_RANK = 64, 24
SUBSPACE_STOPS, SUBSPACE_BATCHES = 30, 160  # their steps are on many rows, and their cargo is large
MOST_ATOMS, ROWS_AN_ATOM = 256, 20


def named(files: Sequence[Path]) -> dict[str, str]:
    """Each file or folder under its site's name: its own or, where two share that, a longer one."""
    paths = sorted((Path(os.path.abspath(file)) for file in files), key=lambda p: natural(str(p)))
    bare = [p if p.is_dir() else p.with_name(Path(p.name.removesuffix(".gz")).stem) for p in paths]
    common = os.path.commonpath([path.parent for path in paths])
    for names in (
        [path.name for path in bare],
        [path.parent.name for path in paths],
        [path.relative_to(common).as_posix() for path in paths],
    ):
        if all(names) and len(set(names)) == len(names):
            return dict(zip(names, map(str, paths), strict=True))
    raise InputError("a file or folder is given twice, but can stand for only one site")


def hop(sides: Sequence[int]) -> int:
    """Subspaces are put to use at every shift, so they learn from many."""
    return max(1, min(sides) // (16 if len(sides) == 1 else 2))


def sized(model: str | None, atoms: int | None, task: Any) -> dict[str, Any]:
    """The kind of model and its sizes, for the task's samples."""
    dim, rows, cut = task.dim, task.training_samples, task.data.preparation
    shaped = task.data.image_shape or cut.window or math.prod(cut.patch or ()) > 1
    model = model or ("subspaces" if shaped and dim > 1 else "sparse")
    rank = max(1, min(MOST_RANK, 3 * dim // 8))
    if model == "subspaces":
        count = atoms or Subspaces(count=MOST_SUBSPACES, rank=rank).for_rows(rows).count
        return {"kind": "subspaces", "count": count, "rank": rank}
    atoms = rank if model == "pca" else max(3, min(2 * dim, MOST_ATOMS, rows // ROWS_AN_ATOM))
    return {"kind": model, "atoms": atoms}


def algorithm(model: dict[str, Any], sparsity: int, sites: int, laps: int | None) -> dict[str, Any]:
    """The scheme that suits the model."""
    if model["kind"] == "pca":  # one sum is exact
        return {"kind": "tree", "model": {"kind": "pca", "rank": model["atoms"]}}
    if model["kind"] == "subspaces":
        laps = laps or max(2, math.ceil(SUBSPACE_STOPS / sites))
        return {"kind": "relay", "model": model, "iterations": laps, "batches": SUBSPACE_BATCHES}
    sparse = {"atoms": model["atoms"], "sparsity": sparsity, "pursuit": "ormp"}
    if model["kind"] == "nonnegative":  # in a walk, a material that one site has is often lost
        block = {"kind": "sparse", **sparse, "nonnegative": True}
        return {"kind": "tree", "model": block, "renew": False}
    stops = min(max(LAPS * sites, FEWEST_STOPS), MOST_STOPS)
    stops, keys = (stops, FOR_ACCURACY) if sparsity <= SHORT else (MOST_STOPS, FOR_LONG_CODES)
    laps = laps or max(2, math.ceil(stops / sites))
    return {"kind": "relay_ksvd", **sparse, "iterations": laps, **keys}


def private(usual: dict[str, Any], epsilon: float) -> dict[str, Any]:
    """The `usual` algorithm's model, learned privately. One machine has no site to collude with."""
    sparse = {key: usual[key] for key in ("atoms", "sparsity", "pursuit") if key in usual}
    model = usual.get("model") or {"kind": "sparse", **sparse}
    return {
        "kind": "private",
        "model": model,
        "epsilon": epsilon,
        "colluders": 0,
        "system_noise": True,
    }
