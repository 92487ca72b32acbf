"""The tasks of `netsim apply` that change the input: denoise and inpaint."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from algorithms.data import writing
from algorithms.data.formats import named_by
from algorithms.data.pixels import in_grey, resized
from algorithms.data.reading import Folder, read
from algorithms.data.recording import KEYED, Recording
from algorithms.data.selection import Selection
from algorithms.tasks.doubts import ONE_SCALE
from algorithms.use.columns import FEWEST, refilled
from algorithms.use.inputs import Input, longest_first
from algorithms.use.leads import filled_from_others
from algorithms.use.outputs import Applied
from algorithms.use.planes import Planes
from algorithms.use.restore import Restorer
from algorithms.use.tally import Tally
from algorithms.use.tiles import Tile, tiles
from algorithms.use.trained import Coding, Trained
from netsim import InputError, Table


@dataclass
class Repair:
    """Denoises, or else fills gaps. Values are in the input's own units, and so is `noise`."""

    trained: Trained
    coding: Coding
    denoises: bool
    noise: float | None = None
    hop: int | None = None
    mask: Path | None = None
    add_noise: float | None = None  # a trial: the input is clean, and is damaged first
    drop: float | None = None  # and so is this
    seed: int = 1
    neglects: bool = False  # whether the run found that the model neglects some columns

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng(self.seed)
        self._tally = Tally(bool(self.add_noise or self.drop), self.drop)

    def run(self, inputs: Iterable[Input], out: Path, suffix: str | None, lossy: bool) -> Applied:
        """The recordings of a folder go to the same places in another."""
        tally = self._tally
        for given in inputs:
            if given.layout.resize:
                given = replace(given, recording=resized(given.recording, given.layout.resize))
            file = out
            if given.place and not named_by(out):
                file = out / writing.renamed(given.place, suffix)
            elif tally.files:
                raise InputError("the input is a folder of several files, so name one", "--out")
            restorer = Restorer(self.trained, self.coding, given.preparation.center)
            if self.noise is not None and not restorer.heeds_noise:
                raise InputError("--noise can't go with --sparsity, --max-error or the lasso")
            writing.check(given.recording, file, lossy)
            writing.write(self._restored(given, restorer), file, lossy)
            tally.notes += given.recording.notes
            tally.files += len(given.recording.files) if given.place else 1
        if not (self.denoises or tally.missing):
            raise InputError(
                "nothing is missing in the input; mark gaps with NaN, empty cells, transparent "
                "pixels or --mask, or try the task with --drop"
            )
        return tally.findings(self.denoises, str(restorer))

    def _restored(self, given: Input, restorer: Restorer) -> Recording:
        """What restoring leaves as it was is never converted, and so stays exact."""
        recording, restored = given.recording, replace(given.recording.copy(), hidden=None)
        mask = _read_mask(self.mask, given) if self.mask else None
        planes = Planes(given, restorer, self.hop, bool(self.mask or self.drop or given.missing))
        for outer, core, inner in self._tiles(given, planes):
            clean = recording.physical(outer)
            before = self._damaged(clean, None if mask is None else mask[outer], recording.colour)
            after = self._mended(planes, before, inner)
            if self.denoises:
                after[np.isnan(clean)] = np.nan  # the file's own gaps are not noise
            clean, before, after = clean[inner], before[inner], after[inner]
            old = restored.arranged()[core]
            after = np.where(np.isin(old, recording.padding) & (before == clean), clean, after)
            changed = (after != clean) & ~np.isnan(after)
            restored.arranged()[core] = np.where(
                changed, restored.stored(np.nan_to_num(after)), old
            )
            after = np.where(changed, restored.physical(core), after)
            self._tally.add(given, getattr(core[0], "start", 0), clean, before, after)
        self._tally.estimates += planes.estimates.values()
        if self.denoises:
            return replace(restored, hidden=recording.hidden)
        opaque = {name: own for name, own in restored.metadata.items() if name != KEYED}
        return replace(restored, metadata=opaque)

    def _mended(self, planes: Planes, tile: np.ndarray, inner: tuple) -> np.ndarray:
        noise = self.add_noise if self.noise is None else self.noise
        if self.neglects and len(tile) < FEWEST:
            raise InputError(
                f"the model neglects some columns, and it takes {FEWEST} rows to find and spare "
                f"them; {ONE_SCALE}"
            )
        if self.denoises and noise != 0:
            return planes.denoised(tile, noise)
        if self.denoises and not (self.mask or self.drop):
            return tile.copy()
        given = planes.given
        if in_time := bool(given.layout.window and tile.ndim == 2):
            gapped, tile = tile, filled_from_others(tile, max(2, given.layout.sides[0] // 4))
            self._tally.regressed += int((np.isnan(gapped) ^ np.isnan(tile))[inner].sum())
        filled = planes.filled(tile)
        by_pixel = given.kind == "picture" and max(given.layout.sides) == 1
        if (given.is_table or in_time or by_pixel) and np.isnan(tile).any():
            rows = tile.reshape(-1, *[1] * (tile.ndim - 2), tile.shape[-1]) if by_pixel else tile
            plain = refilled(rows, planes.filled, in_time).reshape(tile.shape)
            taken = ~np.isnan(plain + filled)
            self._tally.plain += int(taken[inner].sum())
            filled[taken] = plain[taken]
        return filled

    def _tiles(self, given: Input, planes: Planes) -> Iterator[Tile]:
        """The longest stretch comes first, since the noise is estimated on the first tile."""
        shape = given.recording.arranged().shape
        for rows in longest_first(given.layout, given.recording):
            if isinstance(rows, slice):
                yield from tiles(planes.cuts(np.broadcast_to(0, shape)))
            elif len(cuts := planes.cuts(np.broadcast_to(0, (len(rows), *shape[1:])))):
                yield from (tile.among(rows) for tile in tiles(cuts))
            else:
                self._tally.notes.append("signals that are shorter than a window stay as they were")

    def _damaged(self, clean: np.ndarray, mask: np.ndarray | None, colour: bool) -> np.ndarray:
        values = clean.copy() if mask is None else np.where(mask, np.nan, clean)
        if self.add_noise:
            values += self._rng.normal(0, self.add_noise, values.shape)
        if self.drop:  # a pixel's colours go together
            values[self._rng.random(values.shape[: -1 if colour else None]) < self.drop] = np.nan
        return values


def _read_mask(path: Path, given: Input) -> np.ndarray:
    """Where it is white or not zero, in the shape of the input's `arranged` values."""
    keys = _Anything()
    mask = next(iter(Folder(path, keys)), None) if path.is_dir() else read(path, keys)
    if mask is None:
        raise InputError(f"{path} is empty")
    own, shape = given.recording, mask.values.shape
    if not mask.axes:
        spans = [(axis, n) for axis, n in zip(own.axes, own.values.shape, strict=True) if n > 1]
        if mask.values.squeeze().ndim < len(spans):
            spans = [span for span in spans if span[0] != "channel"]
        if mask.values.squeeze().ndim == len(spans):
            mask = replace(mask, values=mask.values.squeeze(), axes=tuple(dict(spans)))
    marks = in_grey(mask).arranged() if mask.axes else mask.values
    # A picture is marked whatever its white, and through JPEG's ripples.
    marks = marks > marks.max() / 2 if mask.full_scale else marks != 0
    wanted = own.arranged().shape
    if (
        not mask.axes
        or marks.shape[:-1] != wanted[-marks.ndim : -1]
        or marks.shape[-1] not in (1, wanted[-1])
    ):
        raise InputError(f"{path} has the shape {shape}, and the input {own.values.shape}")
    return np.broadcast_to(marks, wanted)


class _Anything(Selection):
    """All of a table's columns, whatever they look like."""

    def picks(self, table: Table) -> bool:
        return True
