"""From the recordings of one path to a sheet of items that have the same meaning."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import netsim
from algorithms.data.cuts import Cuts
from algorithms.data.layout import Layout
from algorithms.data.preparation import Preparation
from algorithms.data.reading import Folder, read
from algorithms.data.recording import Recording
from algorithms.data.rows import Part, Rows
from algorithms.data.sheet import CutSheet, Sheet
from netsim import InputError


def read_sheet(path: Path, layout: Layout, private: bool = False) -> Sheet:
    if path.is_dir():
        sheet = _folder(Folder(path, layout), layout, private)
    else:
        sheet = _sheet(recording := read(path, layout), layout, Path(path.name))
        if len(sheet) and not layout.sides and "sample" not in layout.named(recording).axes:
            kind = "volume" if "z" in recording.axes else "picture"
            raise InputError(
                f"{path} is one {kind}; set `patch` to cut it into samples, "
                f"or name a folder in which each {kind} is a sample"
            )
    for key in ("site", "person"):
        if len(sheet) and getattr(layout, key) is not None and key not in sheet.tags:
            raise InputError(f"{path} is no table, so it has no such column", key)
    if isinstance(sheet, CutSheet) and (small := int((sheet.counts == 0).sum())):
        piece = f"patch of {list(layout.patch)}" if layout.patch else f"window of {layout.window}"
        if small == len(sheet):
            shape = sheet.wholes[0].whole.shape[:-1]
            raise InputError(f"{path} holds no {piece}, since its shape is {shape}")
        sheet.notes.append(f"{path}: {small:,} of {len(sheet):,} items hold no {piece}")
    return sheet


def _sheet(recording: Recording, layout: Layout, place: Path) -> Sheet:
    """Each sample is an item, and so is each signal, picture or volume that is to be cut."""
    path, shape = recording.path, recording.values.shape
    if not recording.values.size:
        width = 0 if layout.sides else math.prod(shape[1:])
        return Sheet(path, Rows.of(np.empty((0, width))), recording.files)
    recording = layout.named(recording)
    missing, cuts, tags = recording.count_missing(), layout.cut(recording), dict(recording.tags)
    parts: Sequence[Part] = cuts
    if not layout.sides:
        parts = [cuts[0] if cuts[0].scale else cuts[0].whole.reshape(cuts[0].shape)]
    elif "sample" in recording.axes:
        parts = [
            Cuts(own, cuts[0].size[1:], cuts[0].hop[1:], scale=cuts[0].scale)
            for own in cuts[0].whole
        ]
    else:
        firsts = [np.r_[stretch][0] for stretch in layout.stretches(recording)] if tags else []
        tags = {key: own[firsts] for key, own in tags.items()}
    if cuts[0].shape[1] < 2:
        raise InputError(
            f"{path} has {len(cuts[0]):,} rows of 1, and a sample is a row of two numbers or more; "
            "check its shape or `separator`, name its `columns`, or for a signal set `window`"
        )
    found = Preparation(
        headings=tuple(recording.channels),
        units=tuple(recording.units) * any(recording.units),
        sample_rate=recording.rate,
        full_scale=recording.full_scale,
    )
    kind, image_shape = CutSheet if layout.sides else Sheet, layout.image_shape(cuts[0])
    sheet = kind(path, Rows(parts, Preparation()), recording.files, tags, found, image_shape)
    if layout.unit != "row":
        tags["file"] = np.full(len(sheet), place.as_posix())
    return replace(sheet, notes=list(recording.notes), missing=missing)


def _folder(folder: Folder, layout: Layout, private: bool) -> Sheet:
    """Subfolders are persons if `person` says so, and below those they are classes."""
    if private and folder.kinds[1:]:
        raise InputError(
            f"{folder.path} has files of different kinds, {' and '.join(folder.kinds)}; "
            "which are read must not depend on the others, so keep one kind"
        )
    sheets, classes, size = [], [], 0
    for recording in folder:
        place = folder.place(recording)
        if not len(sheet := _sheet(recording, layout, place)):
            continue
        above = list(place.parent.parts)
        if layout.person == "folder":
            if not above:
                raise InputError(f"{recording.path} is in no subfolder, so it has none", "person")
            sheet.tags["person"] = np.full(len(sheet), above.pop(0))
        elif layout.person == "file":
            sheet.tags["person"] = sheet.tags["file"]
        sheet.notes[:] = [folder.unnamed(note, recording) for note in sheet.notes]
        sheets.append(sheet)
        classes += above[:1]
        size += sheet.bytes_in_memory()
        netsim.fit_in_memory(size, f"the first {len(sheets):,} files in {folder.path}")
    if not sheets:
        return Sheet(folder.path, Rows.of(np.empty((0, 0))), [])
    shared = set.intersection(*(set(sheet.tags) for sheet in sheets))
    tags = {key: np.concatenate([sheet.tags[key] for sheet in sheets]) for key in shared}
    if len(classes) == len(sheets):
        tags.setdefault("label", np.repeat(classes, list(map(len, sheets))))
    parts = [part for sheet in sheets for part in sheet.items.parts]
    return replace(
        sheets[0],
        path=folder.path,
        found=in_common(sheets, layout, private),
        items=Rows(parts if layout.sides else _merged(parts), Preparation()),
        files=[file for sheet in sheets for file in sheet.files],
        tags=tags,
        notes=[note for sheet in sheets for note in sheet.notes],
        missing=sum(sheet.missing for sheet in sheets),
    )


def _merged(parts: list[Part]) -> list[Part]:
    """Thousands of small pictures are quicker to draw from as one stack."""
    cuts = [part for part in parts if isinstance(part, Cuts)]
    if len(cuts) < len(parts) or len({(own.scale, own.whole.dtype) for own in cuts}) > 1:
        return parts
    return [replace(cuts[0], whole=np.concatenate([own.whole for own in cuts]))]


def in_common(sheets: Sequence[Sheet], layout: Layout, private: bool = False) -> Preparation:
    """What was found in all of them. Raises `InputError` if their rows mean different things."""
    sheets = [sheet for sheet in sheets if len(sheet)]
    # Columns that the user has listed match by their places, and lone channels need not match.
    free = layout.columns or (layout.sides and not layout.all_channels)
    found = {}
    checks = {"headings": _same_headings, "sample_rate": _same_rate, "units": _same_units}
    for key, check in checks.items():
        stating = [sheet for sheet in sheets if getattr(sheet.found, key)]
        for sheet in () if free and key == "headings" else stating[1:]:
            check(sheet, stating[0])
        if stating:
            found[key] = getattr(stating[0].found, key)
    if private and (free or not all(sheet.found.headings for sheet in sheets)):
        found.pop("headings", None)  # they are one file's own, and would be published
    if len(units := {sheet.found.units for sheet in sheets} - {()}) > 1:
        found["units"] = tuple(sorted(set().union(*units)))
    scaled = [sheet for sheet in sheets if sheet.found.full_scale]
    for sheet in sheets:
        _same_shape(sheet, sheets[0])
        if (
            scaled
            and not sheet.found.full_scale
            and {a.dtype.kind for a in sheet.arrays} - {"f", "b"}
        ):
            raise InputError(
                f"{scaled[0].path} runs up to 1, as pictures and sound do, but {sheet.path} has "
                "whole numbers in units of its own; convert one of them"
            )
    return Preparation(**found, full_scale=bool(scaled))


def _same_shape(sheet: Sheet, first: Sheet) -> None:
    own, other = sheet.image_shape, first.image_shape
    if own and other and own != other:
        raise InputError(
            f"{sheet.path} is {' by '.join(map(str, own))} pixels, but {first.path.name} is "
            f"{' by '.join(map(str, other))}; set resize: [height, width], or `patch`"
        )
    if sheet.dim != first.dim:
        raise InputError(
            f"{sheet.path} has samples of {sheet.dim} numbers, but {first.path} has {first.dim}"
        )


def _same_headings(sheet: Sheet, first: Sheet) -> None:
    for own, other in zip(sheet.found.headings, first.found.headings, strict=False):
        if own.casefold() != other.casefold():
            raise InputError(
                f"{sheet.path} has the column {own!r} where {first.path} has {other!r}; "
                "list a sample's `columns`, by heading or by number"
            )


def _same_rate(sheet: Sheet, first: Sheet) -> None:
    """An atom would be another sound, or another heartbeat, at any other."""
    own, other = sheet.found.sample_rate or 0, first.found.sample_rate or 0
    if not math.isclose(own, other):
        raise InputError(
            f"{sheet.path} is sampled at {own:,g} Hz, but {first.path} at {other:,g} Hz; "
            "resample the files to one rate"
        )


def _same_units(sheet: Sheet, first: Sheet) -> None:
    own, other = set(sheet.found.units), set(first.found.units)
    if not (own <= other or other <= own):
        raise InputError(
            f"{sheet.path} is in {', '.join(sorted(own))}, but {first.path} in "
            f"{', '.join(sorted(other))}; convert them, or pick `columns` of one unit"
        )
