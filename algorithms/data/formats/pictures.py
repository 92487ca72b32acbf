"""Everyday pictures, through Pillow. Colour PNGs of 16 bits go through imagecodecs."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageSequence, PngImagePlugin

import netsim
from algorithms.data.formats import Format, Unfit, suffix
from algorithms.data.recording import Recording
from algorithms.data.selection import Selection
from netsim import InputError

ALPHA, KEYED, PROFILE = "transparency", "transparent colour", "colour profile"
ORIENTATION = 0x0112  # in EXIF and TIFF
# By orientation: whether to swap rows and columns, and then the steps down and across.
TURNS = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1), 5: (1, 1, 1), 6: (1, 1, -1)}
TURNS |= {7: (1, -1, -1), 8: (1, -1, 1)}
_NAMES = {"icc_profile": PROFILE, "dpi": "resolution", "photoshop": "Photoshop's tags"}
_RENDERING = {"gamma": b"gAMA", "chromaticity": b"cHRM", "srgb": b"sRGB"}
_CAMERA = {PROFILE, "EXIF", "orientation"}
_EXACT = {"exact values"}
_PNG = _EXACT | _CAMERA | {ALPHA, KEYED, "resolution", "text", "colour rendering"}
# For each suffix: the types of grey and of colour pixels that it holds, and what it keeps.
_WRITTEN: dict[str, tuple[str, str, set[str]]] = {
    ".png": ("bool uint8 uint16", "uint8 uint16", _PNG),
    ".jpg": ("uint8", "uint8", _CAMERA | {"resolution"}),
    ".jpeg": ("uint8", "uint8", _CAMERA | {"resolution"}),
    ".webp": ("", "uint8", _EXACT | _CAMERA | {ALPHA}),
    ".bmp": ("bool uint8", "uint8", _EXACT | {"resolution"}),
    ".pgm": ("uint8 uint16", "", _EXACT),
    ".ppm": ("", "uint8", _EXACT),
    ".gif": ("", "", set()),
}


class Pictures(Format):
    name = "an image"
    suffixes = tuple(_WRITTEN)
    holds = "pictures"

    def read(self, path: Path, keys: Selection) -> Recording:
        with Image.open(path) as image:
            pages = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
            netsim.fit_in_memory(16 * pages * image.width * image.height, f"the pixels of {path}")
            coding: Any = image.tile[0].args if image.tile else ""
            metadata: dict[str, Any] = {}
            if image.format == "PPM" and not isinstance(coding, str) and coding[-1] not in (1, 255):
                raise InputError(f"{path} has white at {coding[-1]}; save it as PNG or TIFF")
            if image.format == "PNG" and str(coding)[-4:] == ";16B" and image.mode != "I;16":
                pixels = netsim.require("imagecodecs", "images").png_decode(path.read_bytes())
            else:
                frames = ImageSequence.Iterator(image) if pages > 1 else [image]
                plain = _plain_mode(image)
                pixels = np.stack([np.asarray(frame.convert(plain)) for frame in frames])
                pixels = (pixels if pages > 1 else pixels[0]).astype(_type(pixels), copy=False)
                if plain != image.mode or str(coding) in ("L;2", "L;4"):
                    metadata["palette" if image.mode[0] in "PL" else f"{image.mode} colours"] = None
            metadata |= _metadata(image)
        axes = ("z", "y", "x", "channel")[pages == 1 :][: pixels.ndim]
        if "channel" in axes and pixels.shape[-1] in (2, 4):
            metadata.pop(KEYED, None)
            return picture(path, pixels, axes, metadata, alpha=True)
        return picture(path, pixels, axes, metadata)

    def loses(self, recording: Recording, path: Path) -> set[str]:
        grey, colour, kept = _WRITTEN[suffix(path)]
        *sides, channels = recording.arranged().shape
        kind = recording.values.dtype.name
        if len(sides) != 2 or recording.arranged_axes[1] != "x":
            raise Unfit("holds one picture")
        if kind not in {1: grey, 3: colour}.get(channels, "").split():
            raise Unfit(f"can't hold {channels} channel{'s' * (channels > 1)} of {kind}")
        if _is_deep(recording):
            kept = _EXACT | {ALPHA}
        return recording.contents - kept

    def write(self, recording: Recording, path: Path) -> None:
        kept = recording.contents - self.loses(recording, path)
        metadata = {name: own for name, own in recording.metadata.items() if name in kept}
        pixels = as_stored(recording, metadata)
        pixels = np.ascontiguousarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
        pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
        if _is_deep(recording):
            path.write_bytes(netsim.require("imagecodecs", "images").png_encode(pixels))
            return
        options = {key: metadata[name] for key, name in _NAMES.items() if name in metadata}
        options |= {"transparency": metadata[KEYED]} if KEYED in metadata else {}
        if metadata.keys() & {"EXIF", "orientation"}:
            options["exif"] = exif = Image.Exif()
            exif.load(metadata.get("EXIF", b""))
            exif.update({ORIENTATION: metadata["orientation"]} if "orientation" in metadata else {})
        chunks = _chunks(metadata)
        Image.fromarray(pixels).save(
            path, quality=95, lossless=True, exact=True, pnginfo=chunks, **options
        )


def picture(
    path: Path, pixels: np.ndarray, axes: tuple[str, ...], metadata: dict, alpha: bool = False
) -> Recording:
    """Upright, and with the last channel set apart if it is `alpha`."""
    stored = Recording(path, pixels, axes)
    if turn := TURNS.get(metadata.get("orientation", 1)):
        swap, down, across = turn
        pixels = np.swapaxes(stored.arranged(), -2, -3) if swap else stored.arranged()
        stored = Recording(path, pixels[..., ::down, ::across, :], stored.arranged_axes)
    hidden = None
    if alpha:
        pixels, metadata[ALPHA] = np.split(stored.arranged(), [-1], axis=-1)
        stored, hidden = Recording(path, pixels, stored.arranged_axes), metadata[ALPHA] == 0
    elif KEYED in metadata:
        stored = Recording(path, stored.arranged(), stored.arranged_axes)
        hidden = (stored.values == metadata[KEYED]).all(axis=-1, keepdims=True)
    if stored.axes[-1] == "channel" and stored.values.shape[-1] == 1:
        stored = Recording(path, stored.values[..., 0], stored.axes[:-1])
        hidden = None if hidden is None else hidden[..., 0]
    return replace(
        stored,
        hidden=hidden if hidden is not None and hidden.any() else None,
        full_scale=pixels.dtype.kind != "i",
        colour=stored.arranged().shape[-1] == 3,
        metadata=metadata,
    )


def as_stored(recording: Recording, metadata: Mapping[str, Any]) -> np.ndarray:
    """The inverse of `picture`, arranged. What `metadata` lacks is not put back."""
    pixels = recording.arranged()
    if ALPHA in metadata:
        alpha = metadata[ALPHA]
        if recording.hidden is None:  # what was hidden has been filled in
            opaque = 1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max
            alpha = np.where(alpha == 0, opaque, alpha).astype(alpha.dtype)
        pixels = np.concatenate([pixels, alpha], axis=-1)
    if turn := TURNS.get(metadata.get("orientation", 1)):
        swap, down, across = turn
        pixels = pixels[..., ::down, ::across, :]
        pixels = np.swapaxes(pixels, -2, -3) if swap else pixels
    return pixels


def _plain_mode(image: Image.Image) -> str:
    if image.mode in ("1", "L", "LA", "RGB", "RGBA", "I;16", "I", "F"):
        return image.mode
    return "RGBA" if image.has_transparency_data else "RGB"


def _type(pixels: np.ndarray) -> np.dtype:
    """Pillow opens a PGM of 16 bits with 32."""
    return np.dtype(np.uint16) if pixels.dtype == np.int32 else pixels.dtype


def _is_deep(recording: Recording) -> bool:
    """Whether it is beyond Pillow, which has 16 bits only in one channel."""
    several = recording.arranged().shape[-1] > 1 or ALPHA in recording.metadata
    return recording.values.dtype.itemsize > 1 and several


def _metadata(image: Image.Image) -> dict[str, Any]:
    exif, info = image.getexif(), image.info
    found = {name: info.get(key) for key, name in _NAMES.items()}
    found["orientation"] = own if (own := exif.get(ORIENTATION)) in TURNS else None
    found["EXIF"] = info.get("exif") if set(exif) - {ORIENTATION} else None
    remarks = {"Comment": info.get("comment"), "XML:com.adobe.xmp": info.get("xmp")}
    texts = {
        key: own.decode(errors="replace") for key, own in remarks.items() if type(own) is bytes
    }
    found["text"] = texts | getattr(image, "text", {})
    found["colour rendering"] = {key: info[key] for key in _RENDERING if key in info}
    found["further pictures or timing"] = getattr(image, "n_frames", 1) > 1
    if image.format == "BMP" and round(info["dpi"][0]) in (0, 96):  # every BMP must state one
        found["resolution"] = None
    keyed = {KEYED: info["transparency"]} if "transparency" in info else {}
    return {name: own for name, own in found.items() if own} | keyed


def _chunks(metadata: Mapping[str, Any]) -> PngImagePlugin.PngInfo:
    chunks = PngImagePlugin.PngInfo()
    for key, text in metadata.get("text", {}).items():
        (chunks.add_itxt if key.startswith("XML:") else chunks.add_text)(key, text)
    for key, value in metadata.get("colour rendering", {}).items():
        numbers = [round(1e5 * own) for own in np.ravel(value)]
        content = bytes([value]) if key == "srgb" else struct.pack(f">{len(numbers)}I", *numbers)
        chunks.add(_RENDERING[key], content)
    return chunks
