"""A site's rows, with the shape of the cut that each is, for a model to start from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from algorithms.data.rows import Rows


class ShapedArray(np.ndarray):
    cut_shape: tuple[int, ...]

    def __array_finalize__(self, original: Any) -> None:
        """A site is handed a copy, which must keep it."""
        self.cut_shape = getattr(original, "cut_shape", ())


@dataclass(frozen=True, eq=False)
class ShapedRows(Rows):
    cut_shape: tuple[int, ...] = ()


def shaped(rows: Rows | np.ndarray, cut_shape: tuple[int, ...]) -> ShapedRows | ShapedArray:
    if isinstance(rows, Rows):
        return ShapedRows(rows.parts, rows.preparation, rows.chosen, cut_shape)
    array = rows.view(ShapedArray)
    array.cut_shape = cut_shape
    return array
