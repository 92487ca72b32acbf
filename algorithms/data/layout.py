"""The keys of `kind: file` that say what a recording's axes are, and how it is cut into rows."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from algorithms.data import pixels
from algorithms.data.cuts import Cuts
from algorithms.data.preparation import Preparation
from algorithms.data.recording import Recording
from algorithms.data.scale import full_range
from algorithms.data.selection import Selection, listed
from netsim import Count, InputError

Stretch = slice | np.ndarray  # of a recording's first axis
MOST_COLOURS = 4


def _square(value: Any) -> Any:
    return [value, value] if isinstance(value, int) else value


Sides = Annotated[
    tuple[Count, ...],
    Field(min_length=2, max_length=3),
    BeforeValidator(_square, json_schema_input_type=tuple[Count, ...] | Count),
]
Units = Annotated[
    tuple[str, ...], BeforeValidator(listed, json_schema_input_type=tuple[str, ...] | str)
]


class Layout(Selection):
    resize: tuple[Count, Count] | None = Field(
        None, description="The height and width to give each picture."
    )
    color: bool = Field(False, description="Keep pictures' three colours, in place of grey.")
    center: bool = Field(False, description="Subtract from each sample its own mean.")
    normalize: bool = Field(False, description="Then scale each sample to unit length.")
    window: Annotated[int, Field(ge=2)] | None = Field(
        None, description="Cut signals, or a table's columns, into samples of this length."
    )
    patch: Sides | None = Field(
        None,
        description="Cut pictures to this height and width, or volumes into blocks of this depth, "
        "height and width. With 1, each pixel of a cube is a sample.",
    )
    hop: Count | None = Field(
        None,
        description="The step from one window or patch to the next. By default they don't overlap.",
    )
    together: bool = Field(
        False, description="Put all channels into each window or patch, in place of one."
    )
    sample_rate: Annotated[float, Field(gt=0)] | None = Field(
        None, description="The rate in Hz that all signals must have."
    )
    units: Units = Field(
        (), description="The unit that files must state, if any: one, or one for each channel."
    )

    @model_validator(mode="after")
    def _one_way_to_cut(self) -> Self:
        if self.window and self.patch:
            raise InputError("give `window` for signals or `patch` for pictures, not both", "patch")
        if self.hop and not self.sides:
            raise InputError("this is the step of `window` or `patch`; give one of them", "hop")
        if len(set(self.axes)) < len(self.axes):
            raise InputError("each axis needs a name of its own", "axes")
        return self

    @property
    def sides(self) -> tuple[int, ...]:
        """Of a window, a patch or a block; none if samples come ready."""
        return (self.window,) if self.window else self.patch or ()

    @property
    def is_signal(self) -> bool:
        return self.window is not None

    @property
    def all_channels(self) -> bool:
        """Whether a row holds every channel."""
        return self.together or math.prod(self.sides) == 1 or (self.color and not self.window)

    @property
    def unit(self) -> Literal["row", "person", "file"]:
        """What one individual is. The keys alone decide, so a site with no data knows it too."""
        if self.person is not None:
            return "person"
        return "file" if self.sides else "row"

    def preparation(self) -> Preparation:
        """As far as the keys tell it."""
        keys = Preparation.model_fields
        return Preparation(**{key: value for key, value in vars(self).items() if key in keys})

    def named(self, recording: Recording) -> Recording:
        """With a name for each axis. Raises `InputError` unless it can be cut as the keys say."""
        path, shape = recording.path, recording.values.shape
        if self.patch and (self.columns or self.ignore) and recording.axes:
            raise InputError(
                f"{path}: `columns` and `ignore` can't pick among the channels of a picture; "
                "save those that you want"
            )
        if not recording.axes and self.axes and len(self.axes) != len(shape):
            raise InputError(f"{path} has the shape {shape}, so it needs {len(shape)}", "axes")
        recording = replace(recording, axes=recording.axes or self.axes or self._axes(recording))
        *spans, _ = recording.arranged_axes
        if spans[-1:] == ["time"] and not self.window:
            raise InputError(f"{path} is a signal; set `window` to the length of a sample")
        if self.window and spans[-1:] != ["time"]:
            raise InputError(f"{path} is no signal, so `window` can't cut it; set `patch`")
        if self.patch and (spans[-2:] != ["y", "x"] or len(spans) < len(self.patch)):
            wanted = "picture" if len(self.patch) == 2 else "volume or stack"
            raise InputError(
                f"{path} is no {wanted}, so a `patch` of {list(self.patch)} can't cut it"
            )
        if recording.tags and recording.axes[0] not in ("sample", "time"):
            raise InputError(
                f"{path} is one picture, so it has no {min(recording.tags)} for each row"
            )
        self._check_stated(recording)
        return recording

    def _axes(self, recording: Recording) -> tuple[str, ...]:
        """Those of a bare array follow from the cut, and never from a width that fits an atom."""
        path, shape = recording.path, recording.values.shape
        choices: list[tuple[str, ...]]
        if self.window:
            if len(shape) == 2 and shape[0] == 1:  # a vector, saved as a row
                return "channel", "time"
            if len(shape) == 2 and shape[0] < shape[1]:
                raise InputError(
                    f"{path} has the shape {shape}, but `window` cuts an array of shape "
                    "(time, channels); if each row is a signal, set transpose: true"
                )
            choices = [("time",), ("time", "channel")]
        elif self.patch:
            cut = ("z", "y", "x")[-len(self.patch) :]
            choices = [cut, ("sample", *cut), ("sample", *cut, "channel")]
            if self.all_channels or shape[-1] < min(self.patch[-1], MOST_COLOURS + 1):
                choices[1] = (*cut, "channel")
        else:
            if len(shape) == 3 and shape[1] != shape[2] and shape[0] < shape[1] * shape[2]:
                raise InputError(
                    f"{path} has the shape {shape}, and may be a cube or a stack of pictures; set "
                    "patch: 1 to make each pixel a sample, or axes: [sample, y, x] for each picture"
                )
            choices = [("sample",), ("sample", "channel"), ("sample", "y", "x")]
            choices.append(("sample", "y", "x", "channel"))
        for axes in (axes for axes in choices if len(axes) == len(shape)):
            return axes
        usual = " or ".join(f"({', '.join(axes)})" for axes in choices)
        raise InputError(f"{path} has the shape {shape}, and not {usual}; name its `axes`")

    def _check_stated(self, recording: Recording) -> None:
        path, rate, units = recording.path, recording.rate, recording.units
        if self.sample_rate and rate and not math.isclose(rate, self.sample_rate):
            raise InputError(
                f"{path} is sampled at {rate:,g} Hz, but the run's `sample_rate` is "
                f"{self.sample_rate:,g} Hz; resample it"
            )
        wanted = self.units * len(units) if len(self.units) == 1 else self.units
        if wanted and any(units) and tuple(units) != wanted:
            raise InputError(
                f"{path} is in {', '.join(units)}, but `units` is {', '.join(self.units)}; "
                "convert it, or pick other `columns`"
            )

    def cut(self, recording: Recording, hop: int | None = None, cover: bool = False) -> list[Cuts]:
        """The rows of a `named` recording, stretch by stretch, in its units or at full scale."""
        shown = self.shown(recording)
        scale = shown.scale or (full_range(shown.values.dtype) if shown.full_scale else None)
        if shown.hidden is not None:
            shown, scale = replace(shown, scale=scale).in_physical_units(), None
        whole = shown.arranged() if self.sides or "sample" in shown.axes else shown.arranged()[None]
        wholes = (whole[stretch] for stretch in self.stretches(recording))
        return [replace(self.cuts(own, hop, cover), scale=scale) for own in wholes]

    def shown(self, recording: Recording) -> Recording:
        """A picture in the size and the colours that are learned from."""
        if "x" not in recording.axes:
            return recording
        if self.color:
            recording = pixels.in_colour(recording)
        elif not (self.sides and self.all_channels):
            recording = pixels.in_grey(recording)
        return pixels.resized(recording, self.resize) if self.resize else recording

    def stretches(self, recording: Recording) -> list[Stretch]:
        """The parts that no cut spans. A new signal starts with each site, person and label."""
        tags = recording.tags
        if not (tags and recording.arranged_axes[0] == "time"):
            return [slice(None)]
        groups = [tags[key] for key in ("person", "site") if key in tags]
        order = np.lexsort(groups) if groups else np.arange(len(recording.arranged()))
        changed = np.any([own[order][1:] != own[order][:-1] for own in tags.values()], axis=0)
        return list(np.split(order, np.flatnonzero(changed) + 1))

    def cuts(self, whole: np.ndarray, hop: int | None = None, cover: bool = False) -> Cuts:
        """The rows of values that are arranged like a recording's."""
        if not self.sides:
            return Cuts(whole, (1,), (1,))
        before = (1,) * (whole.ndim - 1 - len(self.sides))
        after = () if self.all_channels else (1,)
        hops = tuple(hop or self.hop or side for side in self.sides)
        if cover:
            hops = tuple(map(min, hops, self.sides))
        return Cuts(whole, before + self.sides + after, before + hops + after, cover)

    def image_shape(self, cuts: Cuts) -> tuple[int, ...] | None:
        """The shape of one of those rows, if it is a picture or a block."""
        *sides, channels = cuts.piece
        sides = sides[-len(self.sides) :] if self.sides else sides[1:]
        if len(sides) < 2 or math.prod(sides) == 1:
            return None
        return (*sides, channels) if channels > 1 else tuple(sides)
