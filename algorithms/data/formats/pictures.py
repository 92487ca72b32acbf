"""Everyday pictures, through Pillow. Colour PNGs of 16 bits go through imagecodecs."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageSequence, PngImagePlugin

import netsim
from algorithms.data.chunks import chunks, other_chunks
from algorithms.data.formats import Format, Unfit, is_own, suffix
from algorithms.data.recording import KEYED, Recording, slabs, spooled
from algorithms.data.selection import Selection
from netsim import InputError

ALPHA, PROFILE = "transparency", "colour profile"
ORIENTATION = 0x0112  # in EXIF and TIFF
# By orientation: whether to swap rows and columns, and then the steps down and across.
TURNS = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1), 5: (1, 1, 1), 6: (1, 1, -1)}
TURNS |= {7: (1, -1, -1), 8: (1, -1, 1)}
_NAMES = {"icc_profile": PROFILE, "dpi": "resolution", "xmp": "XMP"}
_XMP = "XML:com.adobe.xmp"  # its key among a PNG's texts
_RENDERING = {"gamma": b"gAMA", "chromaticity": b"cHRM", "srgb": b"sRGB"}
# Chunks of PNG and WebP, and segments of JPEG, that hold the pixels or metadata that has a name.
# Apple's iDOT is an index to the compressed pixels.
_UNDERSTOOD = """IHDR PLTE IDAT IEND iDOT tRNS iCCP pHYs eXIf tEXt zTXt iTXt gAMA cHRM sRGB acTL
fcTL fdAT VP8 VP8L VP8X ALPH ICCP EXIF XMP ANIM ANMF"""
_SEGMENTS = (b"JFIF", b"Exif", b"http://ns.adobe.com/xap/", b"ICC_PROFILE", b"Adobe\0", b"MPF")
_CAMERA = {PROFILE, "EXIF", "XMP", "orientation"}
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
_REPLACEABLE = {".png": "PNG", ".pgm": "PPM", ".ppm": "PPM"}  # with Pillow's name for each


class Pictures(Format):
    name = "an image"
    suffixes = tuple(_WRITTEN)
    holds = "pictures"

    def read(self, path: Path, keys: Selection) -> Recording:
        with Image.open(path) as image:
            pages = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
            netsim.fit_in_memory(16 * pages * image.width * image.height, f"the pixels of {path}")
            coding: Any = image.tile[0].args if image.tile else ""
            header = image.tile[0].offset if image.tile else 0
            metadata: dict[str, Any] = {}
            if image.format == "PPM" and not isinstance(coding, str) and coding[-1] not in (1, 255):
                raise InputError(f"{path} has white at {coding[-1]}; save it as PNG or TIFF")
            if image.format == "PNG" and str(coding)[-4:] == ";16B" and image.mode != "I;16":
                pixels = netsim.require("imagecodecs", "images").png_decode(path.read_bytes())
            else:
                frames = ImageSequence.Iterator(image) if pages > 1 else [image]
                plain = _plain_mode(image)
                pixels = np.stack([np.asarray(frame.convert(plain)) for frame in frames])
                kind = np.uint16 if plain == "I" else pixels.dtype  # Pillow widens a PGM to 32 bits
                pixels = (pixels if pages > 1 else pixels[0]).astype(kind, copy=False)
                if plain != image.mode or str(coding) in ("L;2", "L;4"):
                    metadata["palette" if image.mode[0] in "PL" else f"{image.mode} colours"] = None
            own = image.format == _REPLACEABLE.get(suffix(path)) and not metadata and pages == 1
            metadata |= _metadata(image) | _unnamed(image, path, header)
        axes = ("z", "y", "x", "channel")[pages == 1 :][: pixels.ndim]
        if alpha := "channel" in axes and pixels.shape[-1] in (2, 4):
            metadata.pop(KEYED, None)
        return replace(picture(path, pixels, axes, metadata, alpha), source=own or None)

    def loses(self, recording: Recording, path: Path) -> set[str]:
        grey, colour, kept = _WRITTEN[suffix(path)]
        *sides, channels = recording.arranged().shape
        kind = recording.values.dtype.name
        if len(sides) != 2 or recording.arranged_axes[1] != "x":
            raise Unfit("holds one picture")
        if kind not in {1: grey, 3: colour}.get(channels, "").split():
            raise Unfit(f"can't hold {channels} channel{'s' * (channels > 1)} of {kind}")
        if is_own(recording, path):
            return set(filter(_depends_on_pixels, recording.contents))
        return recording.contents - (_EXACT | {ALPHA} if _is_deep(recording) else kept)

    def write(self, recording: Recording, path: Path) -> None:
        kept = recording.contents - self.loses(recording, path)
        metadata = {name: own for name, own in recording.metadata.items() if name in kept}
        pixels = as_stored(recording, metadata)
        pixels = np.ascontiguousarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
        pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
        if _is_deep(recording):
            path.write_bytes(netsim.require("imagecodecs", "images").png_encode(pixels))
        else:
            options = {} if is_own(recording, path) else _options(metadata)
            Image.fromarray(pixels).save(path, quality=95, lossless=True, exact=True, **options)
        if is_own(recording, path):
            rebuild = _with_its_chunks if suffix(path) == ".png" else _with_its_comments
            path.write_bytes(rebuild(recording, path))


def picture(
    path: Path, pixels: np.ndarray, axes: tuple[str, ...], metadata: dict, alpha: bool = False
) -> Recording:
    """Upright, and with the last channel set apart if it is `alpha`."""
    stored, hidden = Recording(path, pixels, axes), None
    if (turn := TURNS.get(metadata.get("orientation", 1))) or alpha or KEYED in metadata:
        pixels, axes = stored.arranged(), stored.arranged_axes
    if turn:
        swap, down, across = turn
        pixels = (np.swapaxes(pixels, -2, -3) if swap else pixels)[..., ::down, ::across, :]
    if alpha:
        pixels, metadata[ALPHA] = np.split(pixels, [-1], axis=-1)
        hidden = np.equal(metadata[ALPHA], 0, out=spooled(metadata[ALPHA].shape, bool))
    elif KEYED in metadata:
        hidden = (pixels == metadata[KEYED]).all(axis=-1, keepdims=True)
    hidden = hidden if hidden is not None and hidden.any() else None
    if axes[-1] == "channel" and pixels.shape[-1] == 1:
        pixels, axes, hidden = pixels[..., 0], axes[:-1], None if hidden is None else hidden[..., 0]
    colour = stored.arranged().shape[-1] - alpha == 3
    kept = {"hidden": hidden, "colour": colour, "metadata": metadata}
    return replace(stored, values=pixels, axes=axes, full_scale=pixels.dtype.kind != "i", **kept)


def as_stored(recording: Recording, metadata: Mapping[str, Any]) -> np.ndarray:
    """The inverse of `picture`, arranged. What `metadata` lacks is not put back."""
    pixels = recording.arranged()
    if ALPHA in metadata:
        alpha, shape = metadata[ALPHA], (*pixels.shape[:-1], pixels.shape[-1] + 1)
        pixels = np.concatenate([pixels, alpha], axis=-1, out=spooled(shape, pixels.dtype))
        if recording.hidden is None:  # what was hidden has been filled in
            opaque = 1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max
            for slab in slabs(pixels):
                pixels[..., -1:][slab][alpha[slab] == 0] = opaque
    if turn := TURNS.get(metadata.get("orientation", 1)):
        swap, down, across = turn
        pixels = pixels[..., ::down, ::across, :]
        pixels = np.swapaxes(pixels, -2, -3) if swap else pixels
    return pixels


def _plain_mode(image: Image.Image) -> str:
    if image.mode in ("1", "L", "LA", "RGB", "RGBA", "I;16", "I", "F"):
        return image.mode
    return "RGBA" if image.has_transparency_data else "RGB"


def _is_deep(recording: Recording) -> bool:
    """Whether it is beyond Pillow, which has 16 bits only in one channel."""
    several = recording.arranged().shape[-1] > 1 or ALPHA in recording.metadata
    return recording.values.dtype.itemsize > 1 and several


def _metadata(image: Image.Image) -> dict[str, Any]:
    exif, info = image.getexif(), image.info
    found = {name: info.get(key) for key, name in _NAMES.items()}
    found["orientation"] = own if (own := exif.get(ORIENTATION)) in TURNS else None
    found["EXIF"] = info.get("exif") if set(exif) - {ORIENTATION} else None
    texts = {key: own for key, own in getattr(image, "text", {}).items() if key != _XMP}
    if type(comment := info.get("comment")) is bytes:
        texts["Comment"] = comment.decode(errors="replace")
    found["text"] = texts
    found["colour rendering"] = {key: info[key] for key in _RENDERING if key in info}
    found["further pictures or timing"] = getattr(image, "n_frames", 1) > 1
    usual = image.format == "BMP" and round(info.get("dpi", [0])[0]) in (0, 96)  # it must state one
    guessed = image.format in ("JPEG", "MPO") and not info.get("jfif_unit")  # or from its EXIF
    if usual or guessed:
        found["resolution"] = None
    keyed = {KEYED: info["transparency"]} if "transparency" in info else {}
    return {name: own for name, own in found.items() if own} | keyed


def _unnamed(image: Image.Image, path: Path, header: int) -> dict[str, None]:
    """Whatever else the file holds. `header` is the number of bytes before its pixels."""
    segments = [
        own for own, data in getattr(image, "applist", ()) if not data.startswith(_SEGMENTS)
    ]
    with suppress(ValueError):
        segments.remove("COM")  # of which Pillow keeps one
    with path.open("rb") as file:
        start = file.read(header)
    found = {f"{name} segment": True for name in segments} | {
        "pixels' aspect": len(set(image.info.get("aspect", ()))) > 1,
        "comments": image.format == "PPM" and b"#" in start,
        "embedded profile": image.format == "BMP" and start[70:74] == b"DEBM",
    }
    return {name: None for name, there in found.items() if there} | other_chunks(path, _UNDERSTOOD)


def _options(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """With which Pillow writes that metadata."""
    options = {key: metadata[name] for key, name in _NAMES.items() if name in metadata}
    options |= {"transparency": metadata[KEYED]} if KEYED in metadata else {}
    if "EXIF" in metadata:  # as it is, since makers' notes point into it
        options["exif"] = b"Exif\0\0" + metadata["EXIF"].removeprefix(b"Exif\0\0")
    elif "orientation" in metadata:
        options["exif"] = Image.Exif()
        options["exif"][ORIENTATION] = metadata["orientation"]
    options["pnginfo"] = info = PngImagePlugin.PngInfo()
    if "XMP" in metadata:
        info.add_itxt(_XMP, metadata["XMP"])
    for key, text in metadata.get("text", {}).items():
        info.add_text(key, text)
    for key, value in metadata.get("colour rendering", {}).items():
        numbers = [round(1e5 * own) for own in np.ravel(value)]
        content = bytes([value]) if key == "srgb" else struct.pack(f">{len(numbers)}I", *numbers)
        info.add(_RENDERING[key], content)
    return options


def _depends_on_pixels(content: str) -> bool:
    """A PNG chunk's last letter says so. Of those, the standard's own hold for any values."""
    name, _, kind = content.partition(" ")
    standard = ("bKGD", "sBIT", "tIME", "sPLT", "hIST", "cICP", "mDCV", "cLLI", "sCAL", "pCAL")
    return kind == "chunk" and name[-1].isupper() and name not in standard


def _with_its_chunks(recording: Recording, path: Path) -> bytes:
    """The header and pixels of the PNG at `path`, among the other chunks of the recording's."""
    header, *new = chunks(path)
    pixels = [own.read(path) for own in new if own.name == "IDAT"]
    parts = [path.read_bytes()[: header.stop]]
    outdated = {name.split()[0] for name in filter(_depends_on_pixels, recording.contents)}
    outdated |= {"iDOT"} if KEYED in recording.metadata else {"iDOT", "tRNS"}
    for own in chunks(recording.path)[1:]:
        if own.name == "IDAT":
            parts, pixels = parts + pixels, []
        elif own.name not in outdated:
            parts.append(own.read(recording.path))
    return b"".join(parts)


def _with_its_comments(recording: Recording, path: Path) -> bytes:
    with Image.open(recording.path) as old, recording.path.open("rb") as file:
        comments = re.findall(rb"#[^\r\n]*", file.read(old.tile[0].offset))
    kind, rest = path.read_bytes().split(b"\n", 1)
    return b"\n".join([kind, *comments, rest])
