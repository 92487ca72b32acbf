"""TIFF of any depth and any number of pages, through tifffile."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import netsim
from algorithms.data.formats import Format, Unfit
from algorithms.data.formats.pictures import ALPHA, ORIENTATION, PROFILE, TURNS, as_stored, picture
from algorithms.data.recording import AXES, IN_MEMORY, Recording
from algorithms.data.selection import Selection
from netsim import InputError

LETTERS = {"X": "x", "Y": "y", "S": "channel", "C": "channel", "Z": "z", "T": "time"}
TAGS = "TIFF tags"
# Tags that are written from an argument or no longer apply, and those that point into the file.
_NOT_COPIED = """NewSubfileType FillOrder ImageDescription Orientation XResolution YResolution
ResolutionUnit Software ColorMap ExtraSamples JPEGTables YCbCrCoefficients YCbCrSubSampling
YCbCrPositioning ReferenceBlackWhite InterColorProfile SubIFDs"""
_DIRECTORIES = ("ExifTag", "GPSTag", "InteroperabilityTag")
_DESCRIBED = {"shaped", "imagej", "ome"}  # kinds of TIFF whose first page describes all
_MAKERS = {"lsm", "stk", "micromanager", "mmstack", "ndtiff", "ndpi", "dng"}  # can't be copied


class InTiff(NamedTuple):
    axes: tuple[str, ...]  # as stored
    options: dict[str, Any]  # with which imwrite gives the same file


class Tiff(Format):
    name = "TIFF"
    suffixes = (".tif", ".tiff")
    holds = "pictures"
    keeps = Format.keeps | {ALPHA, PROFILE, "resolution", "orientation", TAGS}

    def read(self, path: Path, keys: Selection) -> Recording:
        tifffile = netsim.require("tifffile", "images")
        with _whole(tifffile.logger()), tifffile.TiffFile(path) as file:
            every = [own for own in file.series if not own.keyframe.is_reduced] or file.series
            if len({(own.shape, own.dtype) for own in every}) != 1:
                shapes = ", ".join(f"{own.shape} of {own.dtype}" for own in every[:4])
                raise InputError(f"{path} holds {shapes or 'no pages'}; save each on its own")
            pixels = [_values(series) for series in every]
            values = pixels[0] if len(every) == 1 else np.stack(pixels)
            axes = _axes(path, "Q" * (len(every) > 1) + every[0].axes)
            page = every[0].keyframe
            metadata, options = _described(file, page)
            if len(file.series) > len(every) or every[0].is_pyramidal:
                metadata["thumbnails"] = None
            if page.photometric.name == "PALETTE" and not file.is_imagej:
                values, axes = page.colormap.T[values], (*axes, "channel")
                metadata["palette"] = None
                options |= {"photometric": "rgb", "colormap": None}
            alpha = any(page.extrasamples[-1:])
        recording = picture(path, values, axes, metadata, alpha)
        colour = recording.colour and options["photometric"] == "rgb"
        return replace(recording, colour=colour, source=InTiff(axes, options))

    def loses(self, recording: Recording, path: Path) -> set[str]:
        if recording.arranged_axes[-3:] != ("y", "x", "channel"):
            raise Unfit("holds only pictures")
        return super().loses(recording, path)

    def write(self, recording: Recording, path: Path) -> None:
        metadata, source = recording.metadata, recording.source
        pixels = as_stored(recording, metadata)
        if not isinstance(source, InTiff):
            axes = recording.arranged_axes[: None if pixels.shape[-1] > 1 else -1]
            options: dict[str, Any] = {"metadata": None}
            options |= {"photometric": "rgb" if recording.colour else "minisblack"}
            options |= {"extrasamples": ["unassalpha"]} if ALPHA in metadata else {}
            options |= {"planarconfig": "contig"} if "channel" in axes else {}
            options |= {"resolution": metadata["resolution"]} if "resolution" in metadata else {}
            source = InTiff(axes, options)
        options = source.options | {"iccprofile": metadata.get(PROFILE)}
        if "orientation" in metadata:
            turned = (ORIENTATION, "H", 1, metadata["orientation"], False)
            options["extratags"] = [*options.get("extratags", ()), turned]
        pixels = pixels if "channel" in source.axes else pixels[..., 0]
        order = np.argsort(np.argsort([AXES.index(axis) for axis in source.axes]))
        netsim.require("tifffile", "images").imwrite(path, pixels.transpose(order), **options)


@contextmanager
def _whole(log: logging.Logger) -> Iterator[None]:
    """tifffile only logs that a stack breaks off, and gives the pages before that."""
    heard = BufferingHandler(capacity=2**20)
    log.addHandler(heard)
    try:
        yield
    finally:
        log.removeHandler(heard)
    for record in heard.buffer:
        if record.levelno >= logging.ERROR and "TiffTag" not in record.getMessage():
            raise ValueError(record.getMessage().rpartition("> ")[2])


def _values(series: Any) -> np.ndarray:
    """Large ones are mapped, from the file itself or else from an unpacked copy."""
    return series.asarray(out="memmap" if series.nbytes > IN_MEMORY else None)


def _axes(path: Path, letters: str) -> tuple[str, ...]:
    """An axis of no known meaning, such as a run of pages, takes the innermost free name."""
    names: dict[int, str] = {}
    for place, letter in reversed(list(enumerate(letters))):
        if letter in LETTERS and LETTERS[letter] not in names.values():
            names[place] = LETTERS[letter]
    free = [axis for axis in AXES[:3] if axis not in names.values()]
    for place in sorted(set(range(len(letters))) - set(names), reverse=True):
        if not free:
            raise InputError(f"{path} has too many axes, {letters}")
        names[place] = free.pop()
    return tuple(names[place] for place in range(len(letters)))


def _described(file: Any, page: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The metadata, and the options that write all of it again."""
    tags, kind = page.tags, page.photometric.name.lower()
    filtered = netsim.require("tifffile", "images").TIFF.TAG_FILTERED
    skipped = {*_NOT_COPIED.split(), *_DIRECTORIES}
    others = [tag.astuple() for tag in tags if tag.code not in filtered and tag.name not in skipped]
    shaped = file.shaped_metadata[0] if file.is_shaped else None
    options = {
        "photometric": "rgb" if kind == "ycbcr" else kind,
        "planarconfig": page.planarconfig if page.samplesperpixel > 1 else None,
        "extrasamples": page.extrasamples or None,
        "colormap": page.colormap,
        "byteorder": file.byteorder,
        "compression": None if page.compression.name == "NONE" else "zlib",
        "description": None if shaped else page.description or None,
        "metadata": {key: own for key, own in shaped.items() if key != "shape"} if shaped else None,
        "software": page.software or False,
        "extratags": others,
    }
    metadata: dict[str, Any] = {}
    if "XResolution" in tags and "YResolution" in tags:
        stated = tags["XResolution"].value, tags["YResolution"].value
        options |= {"resolution": stated, "resolutionunit": page.resolutionunit}
        if page.resolutionunit.name != "NONE":
            metadata["resolution"] = page.get_resolution("inch")
    unitless = "resolution" not in metadata and page.resolution != (1, 1)
    if others or unitless or options["description"] or options["metadata"]:
        metadata[TAGS] = None
    if options["photometric"] not in ("rgb", "minisblack", "palette"):
        metadata[TAGS] = None
    if tags.valueof(ORIENTATION) in TURNS:
        metadata["orientation"] = int(tags.valueof(ORIENTATION))
    if page.iccprofile:
        metadata[PROFILE] = page.iccprofile
    if any(name in tags for name in _DIRECTORIES):
        metadata["EXIF directories"] = None
    if makers := file.flags & _MAKERS:
        metadata[f"{min(makers)} tags"] = None
    later = () if file.flags & _DESCRIBED else file.pages[1:]
    if any(own.aspage().description not in ("", page.description) for own in later):
        metadata["descriptions of later pages"] = None
    return metadata, options
