"""What any file holds, once its format has read it."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from algorithms.data.cuts import BATCH, in_batches
from algorithms.data.scale import Scale
from netsim import InputError

AxisName = Literal["sample", "time", "z", "y", "x", "channel"]
AXES: tuple[str, ...] = get_args(AxisName)
KEYED = "transparent colour"  # in a picture's metadata
IN_MEMORY = 2**26  # bytes, above which an array is kept in a temporary file


@dataclass(frozen=True, eq=False)
class Recording:
    """A table, a signal, a picture or a volume.

    Attributes:
        path: Its file, or the first of them.
        values: The channels that were asked for, in the type and layout that the file stores.
        axes: The name of each axis of `values`. It is empty for a bare array, until a `Layout`
            names them.
        scale: How `values` stand for physical ones, unless they are those.
        limits: The least and greatest number that can be stored, if the type allows more.
        hidden: Where a picture is fully transparent, in a shape that broadcasts to `values`.
        padding: What stands in `values` for places that were not scanned.
        channels: The names of the channels or columns.
        units: The unit of each channel.
        rate: Samples a second.
        full_scale: Whether the type's range runs from black to white, or is that of sound.
        colour: Whether the channels are red, green and blue.
        typed: False for text, which can take any number whatever `values` hold.
        metadata: What else the file holds, under names that a user knows. A format that is to
            write the recording must keep each, or say that it would be lost.
        source: What the format that read it needs to give the file back. It never leaves the
            process, and so may hold a patient's details.
        tags: The label, site and person of each place on the first axis.
    """

    path: Path
    values: np.ndarray
    axes: tuple[str, ...] = ()
    scale: Scale | None = None
    limits: tuple[ArrayLike, ArrayLike] | None = None
    hidden: np.ndarray | None = None
    padding: ArrayLike = ()
    channels: Sequence[str] = ()
    units: Sequence[str] = ()
    rate: float | None = None
    full_scale: bool = False
    colour: bool = False
    typed: bool = True
    metadata: Mapping[str, Any] = field(default_factory=dict)
    source: Any = field(default=None, repr=False)
    tags: Mapping[str, np.ndarray] = field(default_factory=dict)
    other_files: Sequence[Path] = ()
    notes: Sequence[str] = ()

    @property
    def files(self) -> list[Path]:
        return [self.path, *self.other_files]

    @property
    def contents(self) -> set[str]:
        """All that a file must keep of it, beside the shape and type of its values."""
        stated = {"channel names": self.channels, "units": any(self.units), "scale": self.scale}
        stated |= {"sample rate": self.rate, "exact values": True}
        return {name for name, there in stated.items() if there} | set(self.metadata)

    @property
    def arranged_axes(self) -> tuple[str, ...]:
        return tuple(axis for axis in AXES if axis in self.axes or axis == "channel")

    def arranged(self, array: np.ndarray | None = None) -> np.ndarray:
        """A view of `values`, or of an array like it, with axes in the order of `AXES`.

        The last is always that of the channels, even if there is only one.
        """
        array = self.values if array is None else array
        view = array.transpose(np.argsort([AXES.index(axis) for axis in self.axes]))
        return view if "channel" in self.axes else view[..., None]

    def physical(self, where: Any = ()) -> np.ndarray:
        """Part of `arranged` as floats in the file's units, with NaN for what is missing."""
        stored = self.arranged()[where]
        values = self.scale.physical(stored) if self.scale else np.array(stored, float)
        if self.hidden is not None:
            values[self.arranged(np.broadcast_to(self.hidden, self.values.shape))[where]] = np.nan
        return values

    def stored(self, values: np.ndarray) -> np.ndarray:
        """The nearest that the file can store to physical values, and not take for missing."""
        numbers = self.scale.stored(values) if self.scale else values
        numbers = nearest(numbers, self.values.dtype, self.limits)
        if self.scale and numbers.dtype.kind != "f":
            numbers ^= numbers == self.scale.blank  # a step up or down, within the type's range
        elif KEYED in self.metadata:
            numbers ^= (numbers == self.metadata[KEYED]).all(axis=-1, keepdims=True)
        return numbers

    def in_physical_units(self) -> Recording:
        """With floats in place of a scale and of transparency."""
        floats = replace(self, values=spooled(self.values.shape, float), scale=None, hidden=None)
        for slab in slabs(target := floats.arranged()):
            target[slab] = self.physical(slab)
        return replace(floats, limits=None)

    def copy(self) -> Recording:
        """With values that can be changed."""
        kind = self.values.dtype if self.typed else float
        return replace(self, values=copied(self.values, kind))

    def count_missing(self) -> int:
        """Raises `InputError` for an infinite value."""
        blanks = self.scale is not None and not np.isnan(self.scale.blank).all()
        if not (blanks or self.values.dtype.kind == "f" or self.hidden is not None):
            return 0
        count = 0
        for slab in slabs(self.arranged()):
            values = self.physical(slab)
            count += int(np.isnan(values).sum())
            if np.isinf(values).any():
                first = np.argwhere(np.isinf(values))[0]
                first[: len(slab)] += [own.start for own in slab]
                place = zip(self.arranged_axes, first, strict=True)
                where = ", ".join(f"{axis} {at + 1}" for axis, at in place)
                raise InputError(f"{self.path} has an infinite value, at {where}")
        return count


def nearest(
    values: np.ndarray, kind: DTypeLike, limits: tuple[ArrayLike, ArrayLike] | None = None
) -> np.ndarray:
    """Floats as that type, rounded and kept within its range."""
    own: Any = np.dtype(kind)
    if own.kind == "f":
        return values.astype(kind)
    limits = limits or ((0, 1) if own.kind == "b" else (np.iinfo(own).min, np.iinfo(own).max))
    return np.rint(values).clip(*limits).astype(kind)


def slabs(array: Any) -> list[tuple[slice, ...]]:
    """Indexes of parts that are small enough to convert, in order. Each keeps all the axes."""
    shape, axis = array.shape, 0
    while math.prod(shape[axis + 1 :]) > BATCH:
        axis += 1
    return [
        (*(slice(at, at + 1) for at in place), batch)
        for place in np.ndindex(shape[:axis])
        for batch in in_batches(shape[axis], math.prod(shape[axis + 1 :]))
    ]


def spooled(shape: tuple[int, ...], kind: DTypeLike) -> np.ndarray:
    """An array to fill. A large one lies in a temporary file that has no name."""
    if math.prod(shape) * np.dtype(kind).itemsize <= IN_MEMORY:
        return np.empty(shape, kind)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, kind, "w+", shape=shape)


def copied(array: Any, kind: DTypeLike | None = None) -> np.ndarray:
    """A spooled copy of anything that can be sliced. An array keeps its order in memory."""
    if isinstance(array, np.ndarray) and np.isfortran(array):
        return copied(array.T, kind).T
    copy = spooled(array.shape, kind or array.dtype)
    for slab in slabs(array):
        copy[slab] = array[slab]
    return copy
