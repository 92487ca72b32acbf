"""The tasks of `netsim apply` that change the input: denoise and inpaint."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.fft import dct, idct

import netsim
from algorithms.data.cuts import Cuts
from algorithms.use import charts, outputs
from algorithms.use.applying import Findings
from algorithms.use.inputs import Input, missing_in
from algorithms.use.restore import Restorer
from algorithms.use.trained import Coding, Trained
from netsim import InputError

OVERLAP = {"picture": 8, "signal": 16}  # cuts that cover a value, along an axis, by default


@dataclass(frozen=True)
class Repair:
    """Every scale of the input gives the same codes, so this works in the input's own units."""

    given: Input
    trained: Trained
    coding: Coding
    hop: int | None = None
    mask: Path | None = None
    add_noise: float | None = None  # a trial: the input is clean, and is damaged first
    drop: float | None = None  # and so is this
    seed: int = 1

    def denoise(self, noise: float | None, out: Path) -> Findings:
        before, restorer = self._damaged(), self._restorer()
        # Over colours, an orthonormal DCT leaves noise as it was, and gathers detail in one plane.
        mixed = self._by_colour(before) and not np.isnan(before).any()
        planes = self._planes(dct(before, norm="ortho") if mixed else before)
        if noise is not None and not restorer.heeds_noise:
            raise InputError("--noise can't go with --sparsity, --max-error or the lasso")
        noise, said = self.add_noise if noise is None else noise, ""
        if restorer.heeds_noise and noise is None:
            noise = restorer.noise(self._cut(planes[0]))
            said = f" The noise was estimated at {noise:.3g}; --noise sets it."
        after = self._joined([restorer.denoise(self._cut(plane), noise) for plane in planes])
        after = idct(after, norm="ortho") if mixed else after
        return self._finish(f"Denoised by {restorer}.{said}", before, after, out)

    def inpaint(self, out: Path) -> Findings:
        before, restorer = self._damaged(), self._restorer()
        if not (missing := np.isnan(before)).any():
            raise InputError(
                f"nothing is missing in {self.given.path}; mark gaps with NaN, empty cells, "
                "transparent pixels or --mask, or try the task with --drop"
            )
        after = self._joined([restorer.fill(self._cut(plane)) for plane in self._planes(before)])
        filled = int((missing & ~np.isnan(after)).sum())
        answer = f"Filled {filled:,} of {missing.size:,} values by {restorer}."
        return self._finish(answer, before, after, out)

    def _damaged(self) -> np.ndarray:
        netsim.fit_in_memory(64 * self.given.stored.size, f"restoring {self.given.path}")
        values, rng = self.given.values(), np.random.default_rng(self.seed)
        values[missing_in(self.given, self.mask)] = np.nan
        if self.add_noise:
            values += rng.normal(0, self.add_noise, values.shape)
        if self.drop:
            values[rng.random(values.shape[:2]) < self.drop] = np.nan  # a pixel's colours together
        return values

    def _restorer(self) -> Restorer:
        return Restorer(self.trained, self.coding, self.given.preparation.center)

    def _by_colour(self, values: np.ndarray) -> bool:
        return values.ndim == 3 and not self.given.preparation.color

    def _planes(self, values: np.ndarray) -> list[np.ndarray]:
        """What is restored apart: a colour picture's three, if the dictionary is grey."""
        if self._by_colour(values):
            return list(np.moveaxis(values, 2, 0))
        return [values - np.array(self.given.preparation.offset or 0.0)]

    def _joined(self, planes: list[np.ndarray]) -> np.ndarray:
        if len(planes) > 1:
            return np.dstack(planes)
        return planes[0] + np.array(self.given.preparation.offset or 0.0)

    def _cut(self, plane: np.ndarray) -> np.ndarray | Cuts:
        if self.given.kind == "rows":
            return plane
        side = self.given.preparation.window or min(self.given.preparation.patch or (1,))
        return self.given.cut(plane, self.hop or side // OVERLAP[self.given.kind] or 1)

    def _finish(self, answer: str, before: np.ndarray, after: np.ndarray, out: Path) -> Findings:
        given = self.given
        pixels = given.table is None and given.stored.dtype.kind == "u"
        white = np.iinfo(given.stored.dtype).max if pixels else None
        after = after.clip(0, white) if white else after
        outputs.write_like(out, given, after)
        if lost := int(np.isnan(after).any(axis=1).sum()):
            answer += f" {lost:,} of the rows had no value at all, and stay missing."
        versions = {"before": before, "after": after}
        if self.add_noise or self.drop:
            clean, measure = given.values(), "PSNR" if white else "SNR"
            power = white**2 if white else np.nanmean((clean - np.nanmean(clean)) ** 2)
            was, now = (_decibels(power, own - clean) for own in (before, after))
            damage = f"{self.drop:.0%} missing" if self.drop else f"noisy, {was:.1f} dB"
            versions = {"original": clean, damage: before, f"restored, {now:.1f} dB": after}
            start = "" if self.drop else f", from {was:.2f} dB before"
            answer += f" Against the input, the {measure} is {now:.2f} dB{start}."
        return Findings(answer, [charts.side_by_side(given, versions, "Before and after")])


def _decibels(power: float, errors: np.ndarray) -> float:
    tiny = np.finfo(float).tiny
    return float(10 * (np.log10(power + tiny) - np.log10(np.nanmean(errors**2) + tiny)))
