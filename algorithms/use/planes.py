"""Between a tile of the input, in its own units, and the planes that a `Restorer` works on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.fft import dct, idct

from algorithms.data.cuts import Cuts
from algorithms.use import columns
from algorithms.use.inputs import Input
from algorithms.use.restore import Restorer
from netsim import InputError

OVERLAP = {1: 16, 2: 8, 3: 4}  # cuts that cover a value along an axis, by how many axes they span
ALIKE = 2  # the most that two levels of noise may differ by, as a factor, and count as one
ORDER = 8  # of the differences that show a channel's noise, and little of its signal


@dataclass
class Planes:
    """Each channel is a plane, unless the model's rows hold them all. NaN is a missing value."""

    given: Input
    restorer: Restorer
    hop: int | None
    gapped: bool  # whether any of the recording may be missing
    estimates: dict[int, float] = field(default_factory=dict)  # of each plane's noise
    mixes: bool | None = None  # whether three channels are denoised as colours

    def cuts(self, tile: np.ndarray) -> Cuts:
        """They must overlap to fill a hole that is wider than they are."""
        sides = self.given.layout.sides
        shortest = min(sides, default=1)
        hop = self.given.checked(self.hop) or shortest // OVERLAP.get(len(sides), 1) or 1
        return self.given.layout.cuts(tile, min(hop, shortest // (1 + self.gapped) or 1), True)

    def denoised(self, tile: np.ndarray, noise: float | None) -> np.ndarray:
        """Without a `noise`, each plane's is estimated on the first tile that shows any."""
        unit = self.given.unit

        def denoise(number: int, cuts: np.ndarray | Cuts) -> np.ndarray:
            if not self.restorer.heeds_noise:
                return self.restorer.denoise(cuts, None)
            if noise is None and not self.estimates.get(number):
                self.estimates[number] = unit * self.restorer.noise(cuts)
            if level := self.estimates[number] if noise is None else noise:
                return self.restorer.denoise(cuts, level / unit)
            return cuts.whole if isinstance(cuts, Cuts) else cuts

        if self.mixes is None:
            self.mixes = self._are_colours(tile, noise)
        if self.mixes:  # an orthonormal DCT leaves noise as it was, and gathers detail in one plane
            return idct(self._each(dct(tile, norm="ortho"), denoise), norm="ortho")
        denoised = self._each(tile, denoise)
        if self.given.is_table and self.estimates:
            rows = tile.reshape(len(tile), -1)
            columns.check_noise(rows, self.estimates[0], self.given.recording.channels)
            constant = columns.is_constant(rows).reshape(tile.shape[1:])
            return np.where(constant & ~np.isnan(tile), tile, denoised)
        shared = self.given.layout.together and self.given.kind != "rows" and self.estimates
        return _spared(tile, denoised, self.estimates[0]) if shared else denoised

    def _are_colours(self, tile: np.ndarray, noise: float | None) -> bool:
        """Mixing would spread the noise of a channel that has more than the others."""
        three = self.given.kind == "picture" and tile.shape[-1] == 3
        if not three or self.given.layout.all_channels or self.gapped:
            return False
        levels = [noise or self.restorer.noise(self.cuts(own)) for own in np.split(tile, 3, -1)]
        return max(levels) <= ALIKE * min(levels)

    def filled(self, tile: np.ndarray) -> np.ndarray:
        if not (missing := np.isnan(tile)).any():
            return tile.copy()
        return np.where(missing, self._each(tile, lambda _, cuts: self.restorer.fill(cuts)), tile)

    def _each(
        self, tile: np.ndarray, restore: Callable[[int, np.ndarray | Cuts], np.ndarray]
    ) -> np.ndarray:
        layout, values = self.given.layout, tile / self.given.unit
        if grey := layout.color and layout.patch and tile.shape[-1] == 1:
            values = values.repeat(3, axis=-1)
        cuts, offset = self.cuts(values), self._offset(values)
        size, hop = (own if layout.all_channels else own[:-1] for own in (cuts.size, cuts.hop))
        values -= offset
        planes = values[None] if layout.all_channels else np.moveaxis(values, -1, 0)
        for number, plane in enumerate(planes):
            if not np.isnan(plane).all():
                own = Cuts(np.ascontiguousarray(plane), size, hop, cover=True)
                rows = own if max(size) > 1 else plane.reshape(own.shape)  # which can't overlap
                plane[:] = restore(number, rows).reshape(plane.shape)
        values = self.given.unit * (values + offset)
        return values.mean(axis=-1, keepdims=True) if grey else values

    def _offset(self, values: np.ndarray) -> np.ndarray | float:
        """What the run subtracted from every sample."""
        if not (offset := np.array(self.given.preparation.offset)).size:
            return 0.0
        if self.given.kind == "rows":
            return offset.reshape(values.shape[1:])
        if values[..., 0].size != offset.size:
            raise InputError("the run subtracted a mean sample, so it restores only whole samples")
        return offset.reshape(*values.shape[:-1], 1)


def _spared(noisy: np.ndarray, denoised: np.ndarray, noise: float) -> np.ndarray:
    """Channels in one row share a `noise`. Each loses only its own part, by how rough it is."""
    rough, removed = (
        np.ma.masked_invalid(own.reshape(-1, noisy.shape[-1])) ** 2
        for own in (np.diff(noisy, min(ORDER, noisy.shape[-2] - 1), axis=-2), noisy - denoised)
    )
    parts = np.ma.median(rough, axis=0)
    shares = (ALIKE * noise**2 * parts / parts.mean() / removed.mean(axis=0)).filled(1)
    return denoised + (1 - shares).clip(0) * np.nan_to_num(noisy - denoised)
