"""The form in which every source hands over its data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import netsim
from algorithms.data import lots
from algorithms.data.preparation import Preparation
from algorithms.data.rows import AsFloats, ByRow, Rows
from netsim import Setting


@dataclass(kw_only=True)
class Samples(netsim.Data):
    """The data of every built-in source: rows of floats, in mappings by site index.

    Attributes:
        local: Each site's training rows.
        held_out: Each site's rows for scoring.
        new: Each site's rows of persons or files that it does not train on at all; or None.
        dim: The length of a row.
        labels: Each training row's class, as an index into `classes`; or None.
        held_out_labels: The same for the held-out rows.
        classes: The classes' names.
        persons: The name of each training row's person, or of its file if that is the `unit`; or
            None.
        truth: The atoms that made the data, if they are known.
        image_shape: The shape of a row, if it is a picture.
        preparation: How the rows were cut and scaled, so that `netsim apply` can do the same.
        missing: How many values are missing in the hosted sites' data. In rows they are NaN.
        declared: What the scenario says of the data, such as its classes. Real sites show it to
            their neighbours, so it must hold nothing that was found in the data.
    """

    local: Mapping[int, np.ndarray]
    held_out: Mapping[int, np.ndarray]
    dim: int
    new: Mapping[int, np.ndarray] | None = None
    labels: Mapping[int, np.ndarray] | None = None
    held_out_labels: Mapping[int, np.ndarray] | None = None
    classes: list[str] = field(default_factory=list)
    persons: Mapping[int, np.ndarray] | None = None
    truth: np.ndarray | None = None
    image_shape: tuple[int, ...] | None = None
    preparation: Preparation = field(default_factory=Preparation)
    missing: int = 0
    declared: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.persons is not None and self.unit == "row":
            self.unit = "person"

    @property
    def cut_shape(self) -> tuple[int, ...]:
        """The shape of a row as a window, a patch or a block; flat if it is none of those."""
        window = self.preparation.window or self.dim
        return self.image_shape or (
            (window, self.dim // window) if window < self.dim else (window,)
        )

    def rows(self, index: int) -> Rows:
        """The site's training rows, converted to floats only as they are indexed."""
        return _rows(self.local, index)

    def held_out_rows(self, index: int) -> Rows:
        """The same for its held-out rows."""
        return _rows(self.held_out, index)

    def new_rows(self, index: int) -> Rows:
        """The same for its `new` rows."""
        return self.rows(index).take(slice(0)) if self.new is None else _rows(self.new, index)

    def groups(self, index: int) -> np.ndarray | None:
        """For each of the site's training rows, the number of its person or file, from 0 up."""
        if isinstance(self.persons, ByRow):
            return self.persons.numbered(index)
        return None if self.persons is None else np.unique_inverse(self.persons[index])[1]

    def terms(self) -> dict[str, Any]:
        """A site with no files can't know what only files show, such as their scale."""
        keys = {"center", "normalize", "window", "patch", "color"}
        cut = self.preparation.model_dump(include=keys)
        return {"dim": self.dim, "classes": [], **cut, **self.declared}

    def scale(self, index: int) -> float:
        """The root mean square of the values that are known, in a sample of the rows."""
        values = self.rows(index).sample(np.random.default_rng(0), 1000)
        known = values[np.isfinite(values)]
        return float(np.linalg.norm(known) / np.sqrt(known.size or 1))

    def raw(self, index: int) -> Iterator[np.ndarray]:
        """The site's training data in the type that its files store, a block at a time."""
        return self.rows(index).raw()


@dataclass(kw_only=True)
class NoisyImage(Samples):
    """Patches of `noisy`. Only evaluation sees `clean`."""

    clean: np.ndarray
    noisy: np.ndarray
    noise: float  # its standard deviation
    stride: int  # between the patches that denoising averages
    depth: np.dtype = field(default=np.dtype(np.uint8))  # of the image's file

    def raw(self, index: int) -> Iterator[np.ndarray]:
        """The noise is simulated in floats, but a camera would have stored it like the image."""
        white = np.iinfo(self.depth).max
        return (np.rint(white * rows.clip(0, 1)).astype(self.depth) for rows in super().raw(index))


def _rows(table: Mapping[int, np.ndarray], index: int) -> Rows:
    return table.rows[index] if isinstance(table, AsFloats) else Rows.of(table[index])


def drawn_for_testing(setting: Setting, index: int, rows: Rows) -> np.ndarray:
    """Which of a site's rows are held out, as a mask."""
    if setting.private:  # with an exact share, one row more would change the fate of many
        return lots.drawn(setting, "holdout", rows.one_by_one()) < setting.evaluation.holdout
    count = len(rows)
    rng = setting.rng("holdout", setting.sites[index])
    # Rounding at random gives the right share in all, even where sites hold a row or two.
    share = int(setting.evaluation.holdout * count + rng.random())
    held = np.zeros(count, bool)
    held[rng.permutation(count)[:share]] = True
    return held


def hold_out(
    setting: Setting,
    rows: Mapping[int, np.ndarray | Rows],
    labels: Mapping[int, np.ndarray] | None = None,
    **rest: Any,
) -> Samples:
    """Set aside `evaluation.holdout` of each site's rows. `rest` are other fields of `Samples`."""
    held = {i: drawn_for_testing(setting, i, Rows.of(own)) for i, own in rows.items()}
    return Samples(
        local=AsFloats({i: Rows.of(rows[i]).take(~mask) for i, mask in held.items()}),
        held_out=AsFloats({i: Rows.of(rows[i]).take(mask) for i, mask in held.items()}),
        dim=next(iter(rows.values())).shape[1],
        labels=None if labels is None else {i: labels[i][~mask] for i, mask in held.items()},
        held_out_labels=None if labels is None else {i: labels[i][m] for i, m in held.items()},
        **rest,
    )
