"""How what a file stores becomes the rows that a dictionary is learned from."""

from __future__ import annotations

import numpy as np

import netsim
from algorithms.coding.atoms import unit
from algorithms.data.scale import full_range

KEY = "preparation"  # in a result's arrays


class Preparation(netsim.Config):
    """A run stores it, so that new data can be given to its dictionary in the same form."""

    headings: tuple[str, ...] = ()  # of a sample's columns or channels, if its file had any
    units: tuple[str, ...] = ()
    resize: tuple[int, int] | None = None
    color: bool = False
    sample_rate: float | None = None
    window: int | None = None
    patch: tuple[int, ...] | None = None
    together: bool = False
    hop: int | None = None  # by default cuts don't overlap
    full_scale: bool = False  # whole numbers are divided by their type's range, as pixels are
    offset: tuple[float, ...] = ()  # subtracted from every row
    center: bool = False
    normalize: bool = False

    @staticmethod
    def of(result: netsim.Result) -> Preparation:
        """That of a run. Where it stored none, the keys of its `data` block tell."""
        if KEY in result.arrays:
            return Preparation.model_validate_json(result.arrays[KEY].item())
        block = result.scenario["data"]
        block = block["source"] if block["kind"] == "stream" else block
        if block["kind"] not in ("file", "mnist", "digits", "patches"):
            return Preparation()
        return netsim.DataSource.parse(block).preparation()  # type: ignore[attr-defined]

    def arrays(self) -> dict[str, np.ndarray]:
        """What a result keeps of it."""
        return {} if self == Preparation() else {KEY: np.array(self.model_dump_json())}

    def scaled(self, stored: np.ndarray) -> np.ndarray:
        """A copy in float64. At full scale, pixels run from 0 to 1 and sound from -1 to 1."""
        values = np.array(stored, float, order="C")
        if self.full_scale and (scale := full_range(stored.dtype)):
            values /= scale.per_unit
        return values

    def prepare(self, stored: np.ndarray) -> np.ndarray:
        """Rows as the dictionary sees them. NaN marks a missing value, and stays."""
        rows = self.centred(stored)
        if not self.normalize:
            return rows
        missing = np.isnan(rows)
        return np.where(missing, np.nan, unit(np.where(missing, 0, rows)))

    def centred(self, stored: np.ndarray) -> np.ndarray:
        """The scaled rows, less the offset and their means."""
        rows = self.scaled(stored)
        if self.offset:
            rows -= np.array(self.offset)
        if self.center:
            means = rows.mean(axis=1, keepdims=True)
            if (gapped := np.isnan(means[:, 0])).any():
                means[gapped, 0] = np.ma.masked_invalid(rows[gapped]).mean(axis=1).filled(0)
            rows -= means
        return rows
