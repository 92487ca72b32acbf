"""The tasks of `netsim apply` that change the input: denoise and inpaint."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.fft import dct, idct

from algorithms.data import writing
from algorithms.data.cuts import Cuts
from algorithms.data.formats import named_by
from algorithms.data.formats.pictures import KEYED
from algorithms.data.pixels import resized
from algorithms.data.recording import Recording
from algorithms.use import charts
from algorithms.use.inputs import Input, read_mask
from algorithms.use.leads import filled_from_others
from algorithms.use.outputs import Findings, counted
from algorithms.use.restore import Restorer
from algorithms.use.tiles import Where, tiles
from algorithms.use.trained import Coding, Trained
from netsim import InputError

OVERLAP = {1: 16, 2: 8, 3: 4}  # cuts that cover a value along an axis, by how many axes they span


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

    _tally: Counter[str] = field(default_factory=Counter)
    _estimates: list[float] = field(default_factory=list)
    _shown: tuple[float, Input, list[np.ndarray]] | None = None  # the tile that changed most

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng(self.seed)

    def run(self, inputs: Iterable[Input], out: Path, suffix: str | None, lossy: bool) -> Findings:
        """The recordings of a folder go to the same places in another."""
        notes = list[str]()
        for given in inputs:
            if given.layout.resize:
                given = replace(given, recording=resized(given.recording, given.layout.resize))
            file = out
            if given.place and not named_by(out):
                file = out / writing.renamed(given.place, suffix)
            elif self._tally["files"]:
                raise InputError(
                    "the input is a folder of several files, so name a folder", "--out"
                )
            writing.check(given.recording, file, lossy)
            writing.write(self._restored(given), file, lossy)
            notes += given.recording.notes
            self._tally["files"] += 1
        if not (self.denoises or self._tally["missing"]):
            raise InputError(
                "nothing is missing in the input; mark gaps with NaN, empty cells, transparent "
                "pixels or --mask, or try the task with --drop"
            )
        return self._findings(notes)

    def _restored(self, given: Input) -> Recording:
        self._restorer = Restorer(self.trained, self.coding, given.preparation.center)
        if self.noise is not None and not self._restorer.heeds_noise:
            raise InputError("--noise can't go with --sparsity, --max-error or the lasso")
        recording, restored = given.recording, given.recording.copy()
        mask = read_mask(self.mask, given) if self.mask else None
        parts = sorted(self._parts(given), key=lambda part: part[0])
        noise = self.add_noise if self.noise is None else self.noise
        noises = None if noise is None else np.full(recording.arranged().shape[-1], noise)
        for _, outer, core, inner in parts:
            clean = recording.physical(outer)
            before = self._damaged(clean, None if mask is None else mask[outer])
            if not self.denoises:
                after = self._filled(given, before)
            else:
                after, noises = self._denoised(given, before, noises)
                after[np.isnan(clean)] = np.nan  # the file's own gaps are not noise
            clean, before, after = clean[inner], before[inner], after[inner]
            changed = (after != clean) & ~np.isnan(after)
            numbers = restored.stored(np.nan_to_num(after))
            restored.arranged()[core] = np.where(changed, numbers, restored.arranged()[core])
            after = np.where(changed, replace(restored, hidden=None).physical(core), after)
            self._count(given, clean, before, after)
        if self.denoises:
            return restored
        metadata = {name: own for name, own in restored.metadata.items() if name != KEYED}
        return replace(restored, hidden=None, metadata=metadata)

    def _parts(self, given: Input) -> Iterator[tuple[Any, Any, Any, Where]]:
        """Tiles, each after a key that puts a large one from the middle first."""
        whole = given.recording.arranged()
        for stretch in given.layout.stretches(given.recording):
            rows = None if isinstance(stretch, slice) else stretch
            shape = whole.shape if rows is None else (len(rows), *whole.shape[1:])
            if not len(cuts := self._cuts(given, np.broadcast_to(0.0, shape))):
                self._tally["too short"] += 1
                continue
            for outer, core, inner in tiles(cuts):
                middles = [
                    (own.start + own.stop) / 2 / n for own, n in zip(core, shape, strict=True)
                ]
                key = -shape[0], np.abs(np.subtract(middles, 0.5)).sum()
                if rows is not None:
                    outer, core = ((rows[own[0]], *own[1:]) for own in (outer, core))  # type: ignore[assignment]
                yield key, outer, core, inner

    def _damaged(self, clean: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        values = clean.copy() if mask is None else np.where(mask, np.nan, clean)
        if self.add_noise:
            values += self._rng.normal(0, self.add_noise, values.shape)
        if self.drop:  # a pixel's colours go together
            shape = values.shape if values.ndim == 2 else values.shape[:-1]
            values[self._rng.random(shape) < self.drop] = np.nan
        return values

    def _denoised(
        self, given: Input, values: np.ndarray, noises: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Also the noise of each plane, which is estimated on the first tile."""
        gapped = np.isnan(values).any()
        if noises is not None and not noises.any():
            return (
                self._filled(given, values) if self.mask or self.drop else values.copy()
            ), noises
        # Over colours, an orthonormal DCT leaves noise as it was, and gathers detail in one plane.
        mixed = given.recording.colour and not (given.layout.all_channels or gapped)
        planes = self._planes(given, dct(values, norm="ortho") if mixed else values)
        if noises is None and self._restorer.heeds_noise:
            noises = given.unit * np.array(
                [self._restorer.noise(self._cut(given, own)) for own in planes]
            )
            self._estimates += noises.tolist()
        for number, plane in enumerate(planes):
            noise = None if noises is None else noises[number] / given.unit
            if noise != 0 and not np.isnan(plane).all():
                planes[number] = self._restorer.denoise(
                    self._cut(given, plane, gapped), noise
                ).reshape(plane.shape)
        after = self._joined(given, planes, values.shape)
        return (idct(after, norm="ortho") if mixed else after), noises

    def _filled(self, given: Input, values: np.ndarray) -> np.ndarray:
        if not np.isnan(values).any():
            return values.copy()
        if given.layout.window and values.ndim == 2:
            gapped, values = values, filled_from_others(values, max(2, given.layout.window // 4))
            self._tally["regressed"] += int(np.isnan(gapped).sum() - np.isnan(values).sum())
        planes = self._planes(given, values)
        for number, plane in enumerate(planes):
            if 0 < np.isnan(plane).sum() < plane.size:
                planes[number] = self._restorer.fill(self._cut(given, plane, True)).reshape(
                    plane.shape
                )
        return np.where(np.isnan(values), self._joined(given, planes, values.shape), values)

    def _planes(self, given: Input, values: np.ndarray) -> list[np.ndarray]:
        """What is restored apart, in the model's units: each channel, unless a row has them all."""
        values = values / given.unit
        if not given.layout.all_channels:
            planes = [np.ascontiguousarray(own) for own in np.moveaxis(values, -1, 0)]
        elif given.layout.color and given.layout.patch and values.shape[-1] == 1:
            planes = [values.repeat(3, axis=-1)]
        else:
            planes = [values]
        return [plane - _offset(given, plane) for plane in planes]

    def _joined(self, given: Input, planes: list[np.ndarray], shape: tuple) -> np.ndarray:
        planes = [plane + _offset(given, plane) for plane in planes]
        values = planes[0] if given.layout.all_channels else np.stack(planes, axis=-1)
        return given.unit * (values if values.shape == shape else values.mean(-1, keepdims=True))

    def _cuts(self, given: Input, whole: np.ndarray, gapped: bool = False) -> Cuts:
        """Cuts must overlap to fill a hole that is wider than they are."""
        shortest = min(given.layout.sides, default=1)
        if self.hop and given.layout.sides and self.hop > shortest:
            raise InputError(f"a hop of {self.hop} would leave gaps; it can be {shortest} at most")
        hop = self.hop or shortest // OVERLAP.get(len(given.layout.sides), 1) or 1
        return given.layout.cuts(whole, min(hop, shortest // 2 or 1) if gapped else hop, cover=True)

    def _cut(self, given: Input, plane: np.ndarray, gapped: bool = False) -> np.ndarray | Cuts:
        """Plain rows, where cuts can't overlap."""
        if given.layout.all_channels:
            cuts = self._cuts(given, plane, gapped)
        else:
            cuts = self._cuts(given, plane[..., None], gapped)
            cuts = Cuts(plane, cuts.size[:-1], cuts.hop[:-1], cover=True)
        return cuts if max(cuts.size) > 1 else plane.reshape(cuts.shape)

    def _count(
        self, given: Input, clean: np.ndarray, before: np.ndarray, after: np.ndarray
    ) -> None:
        tally: Any = self._tally
        tally["values"] += clean.size
        tally["missing"] += int(np.isnan(before).sum())
        tally["left"] += int(np.isnan(after).sum())
        if self.add_noise or self.drop:
            recording, known = (
                given.recording,
                np.ma.masked_invalid(clean.reshape(-1, clean.shape[-1])),
            )
            pixels = recording.full_scale and recording.values.dtype.kind == "u"
            peak = float(np.iinfo(recording.values.dtype).max) ** 2 * known.count() if pixels else 0
            tally["peak"] += peak
            tally["power"] += peak or (known.anom(axis=0) ** 2).filled(0).sum()
            tally["before"] += np.nansum((before - clean) ** 2)
            tally["after"] += np.nansum((after - clean) ** 2)
        change = np.nansum(np.abs(after - np.nan_to_num(before)))
        if self._shown is None or change > self._shown[0]:
            self._shown = change, given, [clean, before, after]

    def _findings(self, notes: list[str]) -> Findings:
        assert self._shown
        tally, (_, given, (clean, before, after)) = self._tally, self._shown
        files = f" in {counted(tally['files'], 'file')}" * (tally["files"] > 1)
        if self.denoises:
            answer = f"Denoised{files.replace(' in', '')} by {self._restorer}."
        else:
            filled = tally["missing"] - tally["left"]
            means = ["the other channels"] * bool(tally["regressed"])
            means += [str(self._restorer)] * (tally["regressed"] < filled or not means)
            answer = (
                f"Filled {filled:,} of {tally['values']:,} values{files} by {' and '.join(means)}."
            )
        if self._estimates:
            low, high = (f"{own(self._estimates):.3g}" for own in (min, max))
            level = low if low == high else f"{low} to {high}, for each channel"
            answer += f" The noise was estimated at {level}; --noise sets it."
        if tally["left"]:
            cause = "--task inpaint fills them" if self.denoises else "nothing near them is known"
            answer += f" {tally['left']:,} of the values stay missing; {cause}."
        if tally["too short"]:
            notes.append(
                f"{tally['too short']:,} signals are shorter than a window, and stay as they were"
            )
        versions = {"before": before, "after": after}
        if self.add_noise or self.drop:
            was, now = (_decibels(tally["power"], tally[own]) for own in ("before", "after"))
            damage = f"{self.drop:.0%} missing" if self.drop else f"noisy, {was:.1f} dB"
            versions = {"original": clean, damage: before, f"restored, {now:.1f} dB": after}
            start = "" if self.drop else f", from {was:.2f} dB before"
            measure = "PSNR" if tally["peak"] else "SNR"
            answer += f" Against the input, the {measure} is {now:.2f} dB{start}."
        return Findings(answer, [charts.side_by_side(given, versions, "Before and after")], notes)


def _offset(given: Input, plane: np.ndarray) -> np.ndarray | float:
    """What the run subtracted from every sample."""
    if not (offset := np.array(given.preparation.offset)).size:
        return 0.0
    if given.kind != "rows" and plane.size != offset.size:
        raise InputError("the run subtracted a mean sample, so it restores only whole samples")
    return offset.reshape(plane.shape[given.kind == "rows" :])


def _decibels(power: float, errors: float) -> float:
    tiny = np.finfo(float).tiny
    return float(10 * (np.log10(power + tiny) - np.log10(errors + tiny)))
