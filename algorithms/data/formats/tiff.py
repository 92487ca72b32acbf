"""TIFF of any depth and any number of pages, through tifffile."""

from __future__ import annotations

import logging
import shutil
import tempfile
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
from algorithms.data.recording import AXES, IN_MEMORY, Recording, spooled
from algorithms.data.selection import Selection
from netsim import InputError

LETTERS = {"X": "x", "Y": "y", "S": "channel", "C": "channel", "Z": "z", "T": "time"}
# Tags that say how the pixels are stored, and those that are metadata under a name of their own.
_UNDERSTOOD = """ImageWidth ImageLength BitsPerSample Compression PhotometricInterpretation
FillOrder StripOffsets SamplesPerPixel RowsPerStrip StripByteCounts PlanarConfiguration Predictor
TileWidth TileLength TileOffsets TileByteCounts ExtraSamples SampleFormat NewSubfileType JPEGTables
YCbCrCoefficients YCbCrSubSampling YCbCrPositioning ReferenceBlackWhite PageNumber Software ColorMap
ImageDescription Orientation XResolution YResolution ResolutionUnit InterColorProfile"""
_EXACT = ("NONE", "LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "ZSTD", "LZMA")  # compressions
_OWN_INDEX = {"lsm", "stk", "micromanager", "ndtiff", "ndpi"}  # kinds whose pixels must not move


class InTiff(NamedTuple):
    """Of a file whose pixels can be replaced in a copy of it, which keeps all else."""

    axes: tuple[str, ...]  # as stored


class Tiff(Format):
    name = "TIFF"
    suffixes = (".tif", ".tiff")
    holds = "pictures"
    keeps = Format.keeps | {ALPHA, PROFILE, "resolution", "orientation"}

    def read(self, path: Path, keys: Selection) -> Recording:
        with _whole(_tifffile().logger()), _tifffile().TiffFile(path) as file:
            every = _pictures(file)
            if len({(own.shape, own.dtype) for own in every}) != 1:
                shapes = ", ".join(f"{own.shape} of {own.dtype}" for own in every[:4])
                raise InputError(f"{path} holds {shapes or 'no pages'}; save each on its own")
            values, page = _values(every), every[0].keyframe
            axes = _axes(path, "Q" * (len(every) > 1) + every[0].axes, keys.axes)
            metadata, replaceable = _metadata(file), all(map(_is_replaceable, every))
            if len(file.series) > len(every) or every[0].is_pyramidal:
                metadata["smaller copies"] = None
            if palette := page.photometric.name == "PALETTE" and not file.is_imagej:
                values, axes = page.colormap.T[values], (*axes, "channel")
                metadata["palette"] = None
        recording = picture(path, values, axes, metadata, alpha=any(page.extrasamples[-1:]))
        return replace(
            recording,
            limits=(0, 2**page.bitspersample - 1) if _is_packed(page) and not palette else None,
            colour=recording.colour and (palette or _is_rgb(page)),
            source=InTiff(axes) if replaceable and not palette else None,
        )

    def loses(self, recording: Recording, path: Path) -> set[str]:
        if recording.arranged_axes[-3:] != ("y", "x", "channel"):
            raise Unfit("holds only pictures")
        return set() if isinstance(recording.source, InTiff) else super().loses(recording, path)

    def write(self, recording: Recording, path: Path) -> None:
        metadata, source = recording.metadata, recording.source
        pixels = as_stored(recording, metadata)
        if isinstance(source, InTiff):
            pixels = pixels if "channel" in source.axes else pixels[..., 0]
            order = np.argsort(np.argsort([AXES.index(axis) for axis in source.axes]))
            return _replace_all(shutil.copyfile(recording.path, path), pixels.transpose(order))
        turn, several = metadata.get("orientation"), pixels.shape[-1] > 1
        return _tifffile().imwrite(
            path,
            pixels if several else pixels[..., 0],
            photometric="rgb" if recording.colour else "minisblack",
            planarconfig="contig" if several else None,
            extrasamples=["unassalpha"] if ALPHA in metadata else None,
            resolution=metadata.get("resolution"),
            iccprofile=metadata.get(PROFILE),
            extratags=[(ORIENTATION, "H", 1, turn, False)] if turn else None,
        )


def _tifffile() -> Any:
    return netsim.require("tifffile", "images")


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


def _pictures(file: Any) -> list[Any]:
    """Its series of pages, without thumbnails."""
    return [own for own in file.series if not own.keyframe.is_reduced] or file.series


def _values(every: list[Any]) -> np.ndarray:
    """Large ones are mapped, from the file itself or else from an unpacked copy."""
    if len(every) == 1:
        return every[0].asarray(out="memmap" if every[0].nbytes > IN_MEMORY else None)
    values = spooled((len(every), *every[0].shape), every[0].dtype)
    for own, series in zip(values, every, strict=True):
        own[:] = _values([series])
    return values


def _axes(path: Path, letters: str, stated: tuple[str, ...]) -> tuple[str, ...]:
    """An axis of no known meaning, such as a run of pages, takes the innermost free name."""
    if len(stated) == len(letters) and stated[-2:] == ("y", "x") and letters.endswith("YX"):
        return stated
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


def _is_rgb(page: Any) -> bool:
    """As tifffile gives its pixels."""
    kind = page.photometric.name
    return kind == "RGB" or (kind == "YCBCR" and page.compression.name not in _EXACT)


def _is_packed(page: Any) -> bool:
    """Whether its values have fewer bits than their type, such as 12."""
    return page.dtype.kind == "u" and page.bitspersample != 8 * page.dtype.itemsize


def _metadata(file: Any) -> dict[str, Any]:
    """That of the first page, and the names of what any other page adds to it."""
    first, *later = (_described(page.aspage()) for page in file.pages)
    if any(own.get(name) != first.get(name) for own in later for name in own):
        first["later pages' tags"] = None
    return {name: first.get(name) for own in (first, *later) for name in own}


def _described(page: Any) -> dict[str, Any]:
    tags, understood = page.tags, _UNDERSTOOD.split()
    others = {tag.name: True for tag in tags if tag.name not in understood}
    # tifffile's own description may hold no more than the shape.
    bare = page.is_shaped and page.description.count(":") <= 1
    others["ImageDescription"] = page.description and not bare
    plain = _is_rgb(page) or page.photometric.name in ("MINISBLACK", "PALETTE")
    others["PhotometricInterpretation"] = not plain
    others["BitsPerSample"] = _is_packed(page)
    found: dict[str, Any] = {}
    if "XResolution" in tags and "YResolution" in tags and page.resolutionunit.name != "NONE":
        found["resolution"] = page.get_resolution("inch")
    others["XResolution"] = not found and page.resolution != (1, 1)
    if tags.valueof(ORIENTATION) in TURNS:
        found["orientation"] = int(tags.valueof(ORIENTATION))
    if page.iccprofile:
        found[PROFILE] = page.iccprofile
    return found | {f"{name} tag": None for name, there in others.items() if there}


def _is_replaceable(series: Any) -> bool:
    """A viewer would show the old pixels of a pyramid's levels, or of Photoshop's layers."""
    page = series.keyframe
    if series.is_pyramidal or series.is_multifile or series.transform:
        return False
    if "ImageSourceData" in page.tags or any(own is None for own in series):
        return False
    return page.compression.name == "NONE" or not (
        _is_packed(page) or series.parent.flags & _OWN_INDEX
    )


def _replace_all(path: Path, pixels: np.ndarray) -> None:
    with _tifffile().TiffFile(path, mode="r+b") as file, tempfile.TemporaryDirectory() as folder:
        every = _pictures(file)
        for series, values in zip(every, pixels if every[1:] else [pixels], strict=True):
            if series.dataoffset is not None:
                kind = series.dtype.newbyteorder(file.byteorder)
                np.memmap(path, kind, "r+", series.dataoffset, values.shape)[:] = values
                continue
            for page, own in zip(series, values.reshape(-1, *series.keyframe.shape), strict=True):
                _replace(page.aspage(), own, Path(folder, "page.tif"))


def _replace(page: Any, pixels: np.ndarray, scratch: Path) -> None:
    """Each strip or tile takes the place of the old one or, if it is longer, goes at the end."""
    changes = {"FillOrder": 1}
    if page.compression.name not in _EXACT:
        changes["Compression"] = _tifffile().COMPRESSION.ADOBE_DEFLATE
    if _is_rgb(page):
        changes["PhotometricInterpretation"] = _tifffile().PHOTOMETRIC.RGB
    _tifffile().imwrite(
        scratch,
        pixels,
        photometric="minisblack",
        planarconfig=page.planarconfig if page.samplesperpixel > 1 else None,
        bitspersample=page.bitspersample if _is_packed(page) else None,
        byteorder=page.parent.byteorder,
        compression=changes.get("Compression", page.compression),
        predictor=page.predictor if page.compression.name != "NONE" else None,
        rowsperstrip=page.rowsperstrip,
        tile=page.tile,
    )
    file, places = page.parent.filehandle, []
    with _tifffile().TiffFile(scratch) as written:
        new = written.pages.first
        for start, size, place, room in zip(
            new.dataoffsets, new.databytecounts, page.dataoffsets, page.databytecounts, strict=True
        ):
            file.seek(place)
            file.write(bytes(room))
            places.append(file.seek(place) if size <= room else file.seek(0, 2))
            written.filehandle.seek(start)
            file.write(written.filehandle.read(size))
    kind, width = "Tile" if page.is_tiled else "Strip", "Q" if page.parent.is_bigtiff else "I"
    page.tags[f"{kind}Offsets"].overwrite(places, dtype=width)
    page.tags[f"{kind}ByteCounts"].overwrite(new.databytecounts, dtype=width)
    for name in changes.keys() & {tag.name for tag in page.tags}:
        page.tags[name].overwrite(changes[name])
