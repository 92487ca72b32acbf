"""What restoring did, added up over tiles and files, and put into words."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from algorithms.use import charts
from algorithms.use.inputs import Input
from algorithms.use.outputs import Applied


@dataclass
class Tally:
    trial: bool  # whether a clean input was damaged first
    drop: float | None
    files: int = 0
    values: int = 0
    missing: int = 0
    regressed: int = 0  # of those, filled from the other channels
    plain: int = 0  # of those, filled by their column's mean or a line
    left: int = 0  # of those, still missing
    estimates: list[float] = field(default_factory=list)  # of the noise
    notes: list[str] = field(default_factory=list)

    # Of the signal, and of the errors before and after.
    _squares: np.ndarray = field(default_factory=lambda: np.zeros(3))
    _measure: str = "SNR"
    _shown: tuple[float, Input, int, list[np.ndarray]] | None = None  # the tile that changed most

    def add(
        self, given: Input, first: int, clean: np.ndarray, before: np.ndarray, after: np.ndarray
    ) -> None:
        """A tile that begins at `first` on the first axis."""
        self.values += clean.size
        self.missing += int(np.isnan(before).sum())
        self.left += int(np.isnan(after).sum())
        if self.trial:
            known = np.ma.masked_invalid(clean.reshape(-1, clean.shape[-1]))
            power, kind = (known.anom(axis=0) ** 2).filled(0).sum(), given.recording.values.dtype
            if given.recording.full_scale and kind.kind == "u":
                power, self._measure = float(np.iinfo(kind).max) ** 2 * known.count(), "PSNR"
            self._squares += [power, *(np.nansum((own - clean) ** 2) for own in (before, after))]
        change = np.nansum(np.abs(after - np.nan_to_num(before)))
        if self._shown is None or change > self._shown[0]:
            self._shown = change, given, first, [clean, before, after]

    def findings(self, denoised: bool, coder: str) -> Applied:
        assert self._shown
        _, given, first, (clean, before, after) = self._shown
        answer = self._denoising(coder) if denoised else self._filling(coder, given)
        if self.left:
            cause = "--task inpaint fills them" if denoised else "nothing near them is known"
            answer += f" {self.left:,} of the values stay missing; {cause}."
        versions = {"before": before, "after": after}
        if self.trial:
            power, *errors = 10 * np.log10(self._squares + np.finfo(float).tiny)
            was, now = power - errors
            damage = f"{self.drop:.0%} missing" if self.drop else f"noisy, {was:.1f} dB"
            versions = {"original": clean, damage: before, f"restored, {now:.1f} dB": after}
            start = "" if self.drop else f", from {was:.2f} dB before"
            answer += f" Against the input, the {self._measure} is {now:.2f} dB{start}."
        return Applied(answer, [charts.side_by_side(given, versions, first)], self.notes)

    def _denoising(self, coder: str) -> str:
        answer = f"Denoised {f'{self.files:,} files ' * (self.files > 1)}by {coder}."
        if not self.estimates:
            return answer
        low, high = (f"{own(self.estimates):.3g}" for own in (min, max))
        level = low if low == high else f"{low} to {high}, for each channel"
        return f"{answer} The noise was estimated at {level}; --noise sets it."

    def _filling(self, coder: str, given: Input) -> str:
        filled, files = self.missing - self.left, f" in {self.files:,} files" * (self.files > 1)
        means = ["the other channels"] * bool(self.regressed)
        means += [coder] * (self.regressed < filled or not means)
        answer = f"Filled {filled:,} of {self.values:,} values{files} by {' and '.join(means)}."
        if self.plain:
            plainly = "a straight line" if given.kind == "signal" else "a column's mean"
            answer += f" For {self.plain:,} of them {plainly} was used, as far better in a trial."
        return answer
