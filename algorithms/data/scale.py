"""How the numbers that a file stores stand for values in physical units."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Scale:
    """A value is (stored - zero) / per_unit, and missing if `blank` is stored.

    Attributes:
        zero: What is stored for 0. Like the others, it has a number for each channel, or one.
        per_unit: The stored steps in one physical unit.
        blank: What is stored for a missing value, or NaN.
    """

    zero: np.ndarray
    per_unit: np.ndarray
    blank: np.ndarray

    @staticmethod
    def of(zero: ArrayLike, per_unit: ArrayLike, blank: ArrayLike = np.nan) -> Scale:
        """From numbers, or lists of them."""
        arrays = (np.atleast_1d(np.asarray(own, float)) for own in (zero, per_unit, blank))
        return Scale(*np.broadcast_arrays(*arrays))

    @staticmethod
    def linear(slope: float, intercept: float, blank: float = np.nan) -> Scale | None:
        """For formats that give a value as stored * slope + intercept."""
        if (slope, intercept) == (1, 0) and np.isnan(blank):
            return None
        return Scale.of(-intercept / slope, 1 / slope, blank)

    def physical(self, stored: np.ndarray, channels: Any = slice(None)) -> np.ndarray:
        """Floats, with NaN for what is missing. By default the last axis is the channels'."""
        channels = channels if len(self.zero) > 1 else slice(None)
        values = (stored - self.zero[channels]) / self.per_unit[channels]
        values[stored == self.blank[channels]] = np.nan
        return values

    def stored(self, values: np.ndarray) -> np.ndarray:
        """The inverse, before rounding."""
        return values * self.per_unit + self.zero


@functools.cache
def full_range(kind: np.dtype) -> Scale | None:
    """That under which whole numbers run up to 1, as pixels and sound do."""
    if kind.kind not in "iu":
        return None
    return Scale.of(0, max(np.iinfo(kind).max, -np.iinfo(kind).min))
