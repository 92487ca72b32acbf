"""The tasks of `netsim apply` that judge the input: score and classify."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from algorithms.coding.coders import Coder
from algorithms.data.cuts import Cuts
from algorithms.use import charts, outputs
from algorithms.use.inputs import Input
from algorithms.use.outputs import Applied, counted
from algorithms.use.trained import Trained
from netsim import InputError

LISTED = 10  # samples with the highest scores
PLACES = {"time": "start", "y": "top", "x": "left", "z": "slice"}


def score(
    inputs: Iterable[Input], coder_for: Callable[[Input], Coder], hop: int | None, out: Path
) -> Applied:
    tables, notes, highest = [], list[str](), -np.inf
    for given in inputs:
        cuts, coder = given.cut(hop), coder_for(given)
        scores = np.concatenate([coder.scores(batch) for batch in given.rows(cuts).batches()])
        if np.isnan(scores).all():
            raise InputError(f"every value of {given.recording.path} is missing")
        tables.append(pd.DataFrame(_places(given, cuts) | {"score": scores}))
        notes += given.notes
        if np.nanmax(scores) > highest:
            highest, worst = np.nanmax(scores), (given, cuts, scores)
    given, cuts, scores = worst
    table = _stacked(tables)
    gridded = _on_grid(cuts, scores)
    outputs.write_columns(out, gridded if len(tables) == 1 else table["score"].to_numpy(), table)
    listed = table.nlargest(LISTED, "score").to_dict("list")
    place = ", ".join(
        f"{name} {own[0]}" for name, own in listed.items() if name != "score" and own[0] is not None
    )
    answer = (
        f"Scored {counted(len(table), given.noun)} by {coder}. The median score is "
        f"{table['score'].median():.4g}, and the highest is {highest:.4g}, at {place}."
    )
    some = given.rows(cuts)[np.argsort(-scores)[: charts.ROWS]]
    versions = {"sample": some, "fit": coder.reconstruct(some)}
    shown = charts.some_rows(versions, given, "The samples that score highest")
    return Applied(answer, [charts.scores_chart(given, gridded), shown, listed], notes)


def classify(inputs: Iterable[Input], trained: Trained, hop: int | None, out: Path) -> Applied:
    """A class for each sample. A picture or a signal in a folder gets one, by the sum of scores."""
    tables, scores, notes = [], [], list[str]()
    for given in inputs:
        recording, cuts = given.recording, given.cut(hop)
        if given.missing:
            raise InputError(f"{recording.path} has missing values; fill them with --task inpaint")
        own = np.concatenate([trained.class_scores(batch) for batch in given.rows(cuts).batches()])
        places, labels = _places(given, cuts), recording.tags.get("label")
        if given.place and given.kind != "rows":
            own, places = own.sum(axis=0, keepdims=True), {"file": places["file"][:1]}
        if given.place and labels is None and given.place.parent.parts:
            labels = np.full(len(own), given.place.parts[0])
        labelled = labels is not None and (given.kind == "rows" or len(labels) == len(own) == 1)
        tables.append(pd.DataFrame(places | {"label": labels if labelled else None}))
        scores.append(own)
        notes += recording.notes
    table, classes = _stacked(tables), np.asarray(trained.classes)
    picked, truth = classes[np.concatenate(scores).argmax(axis=1)], table.pop("label")
    outputs.write_columns(out, picked, table.assign(**{"class": picked}))
    counts = {"class": classes.tolist(), "picked": [int((picked == c).sum()) for c in classes]}
    answer = f"Classified {counted(len(picked), 'file' if list(table) == ['file'] else 'sample')}"
    answer += "." if len(picked) > 1 else f", as {picked[0]}."
    if truth.notna().all():
        labels = truth.to_numpy(str)
        counts["labelled"] = [int((labels == c).sum()) for c in classes]
        counts["both"] = [int(((labels == c) & (picked == c)).sum()) for c in classes]
        answer += f" {(picked == labels).mean():.1%} agree with the input's labels."
    elif given.kind != "rows" and not given.place and len(picked) > 1:
        answer += f" As a whole, it is {classes[scores[0].sum(axis=0).argmax()]}."
    return Applied(answer, [counts], notes)


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """A folder may hold both volumes and pictures, and those are in no slice."""
    table = pd.concat(tables, ignore_index=True)
    last = [name for name in ("score", "label") if name in table]
    return table.drop(columns=last).convert_dtypes().join(table[last])


def _places(given: Input, cuts: list[Cuts]) -> dict[str, np.ndarray]:
    """Columns that say where each sample is, counted from 0."""
    axes = given.recording.arranged_axes
    names = ["row"] if given.kind == "rows" else [PLACES.get(axis, axis) for axis in axes]
    corners = [list(own.corners(np.arange(len(own)))) for own in cuts if len(own)]
    if len(cuts) > 1:
        stretches = compress(given.layout.stretches(given.recording), map(len, cuts))
        for own, rows in zip(corners, stretches, strict=True):
            own[0] = np.r_[rows][own[0]]
    places = dict(zip(names, map(np.concatenate, zip(*corners, strict=True)), strict=False))
    if given.kind == "picture" and cuts[0].whole.shape[-1] == 1:
        places.pop("channel", None)
    file = {"file": np.full(sum(map(len, cuts)), given.place.as_posix())} if given.place else {}
    return file | places


def _on_grid(cuts: list[Cuts], values: np.ndarray) -> np.ndarray:
    if len(cuts) > 1:
        return values
    grid = cuts[0].grid
    lone_channel = len(grid) == cuts[0].whole.ndim > 1 and grid[-1] == 1
    return values.reshape(grid[:-1] if lone_channel else grid)
