"""Sound, through soundfile. It runs from -1 to 1."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import netsim
from algorithms.data.formats import Format, Unfit, suffix
from algorithms.data.recording import Recording, slabs, spooled
from algorithms.data.scale import Scale
from algorithms.data.selection import Selection
from netsim import InputError

BITS = {"PCM_S8": 8, "PCM_U8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}
CONTAINERS = {".wav": "WAV", ".flac": "FLAC", ".aif": "AIFF", ".aiff": "AIFF"}
LOSSY = {".ogg": "OGG", ".mp3": "MP3"}
MOST_CHANNELS = {"FLAC": 8, "MP3": 2}
# libsndfile reads what is left of a WAV or AIFF file, and only logs that some is missing.
_SHORT = re.compile(r"^ *(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
_MARKERS = re.compile(r"^ *(\*+ )?(bext|cue |smpl|iXML|cart|MARK|Picture|Cuesheet)", re.MULTILINE)
_UNKNOWN_LENGTH = 0x7F000000  # a program that writes to a pipe promises this many bytes, or more


class InSound(NamedTuple):
    bits: int | None  # of its whole numbers
    container: str


class Sound(Format):
    name = "sound"
    suffixes = (*CONTAINERS, *LOSSY)
    holds = "signals"
    keeps = Format.keeps | {"sample rate", "scale", "title and other tags"}

    def read(self, path: Path, keys: Selection) -> Recording:
        soundfile = netsim.require("soundfile", "sound")
        with path.open("rb") as stream, soundfile.SoundFile(stream) as sound:
            _check_whole(path, sound.extra_info)
            # Lossy formats decode to floats, which may pass full scale.
            bits = BITS.get(sound.subtype)
            kind = "float64" if sound.subtype == "DOUBLE" else _carrier(bits)
            values, done = spooled((sound.frames, sound.channels), kind), 0
            for slab in slabs(values):
                block = sound.read(len(values[slab]), kind, always_2d=True)
                values[done : (done := done + len(block))] = (
                    block >> _spare(bits) if bits else block
                )
            metadata = {"title and other tags": sound.copy_metadata()}
            metadata["markers, pictures or broadcast tags"] = _MARKERS.search(sound.extra_info)
            plain = bits or sound.subtype in ("FLOAT", "DOUBLE") or sound.format in LOSSY.values()
            metadata[f"coding as {sound.subtype}"] = not plain
        return Recording(
            path,
            values[:done] if sound.channels > 1 else values[:done, 0],
            ("time", "channel")[: 1 + (sound.channels > 1)],
            scale=Scale.of(0, 2 ** (bits - 1)) if bits else None,
            limits=(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if bits else None,
            rate=sound.samplerate,
            full_scale=True,
            metadata={name: own for name, own in metadata.items() if own},
            source=InSound(bits, sound.format),
        )

    def loses(self, recording: Recording, path: Path) -> set[str]:
        if not recording.rate or recording.rate % 1 or recording.arranged_axes[0] != "time":
            raise Unfit("holds only a signal with a whole number of samples a second")
        container = (CONTAINERS | LOSSY)[suffix(path)]
        if recording.arranged().shape[-1] > (most := MOST_CHANNELS.get(container, 1024)):
            raise Unfit(f"holds at most {most} channels")
        if container == "FLAC" and not _subtype(recording, container):
            raise Unfit("holds only whole numbers of up to 24 bits, and would clip or round these")
        lost = recording.contents - self.keeps
        lost |= {"exact values"} if suffix(path) in LOSSY else set()
        return (
            lost if isinstance(recording.source, InSound) else lost | recording.contents & {"scale"}
        )

    def write(self, recording: Recording, path: Path) -> None:
        soundfile = netsim.require("soundfile", "sound")
        container = (CONTAINERS | LOSSY)[suffix(path)]
        if isinstance(recording.source, InSound) and suffix(path) == suffix(recording.path):
            container = recording.source.container  # WAV has variants
        values, subtype = recording.arranged(), _subtype(recording, container)
        rate, bits = round(recording.rate or 0), BITS.get(subtype or "")
        with soundfile.SoundFile(
            path, "w", rate, values.shape[1], subtype, format=container
        ) as file:
            for name, text in recording.metadata.get("title and other tags", {}).items():
                setattr(file, name, text)
            for slab in slabs(values):
                file.write(values[slab] << _spare(bits) if bits else recording.physical(slab))


def _carrier(bits: int | None) -> str:
    """The type in which soundfile hands such values over."""
    return "float32" if bits is None else "int16" if bits <= 16 else "int32"


def _spare(bits: int) -> int:
    """How many of the carrier's low bits they leave empty."""
    return -bits % 16


def _subtype(recording: Recording, container: str) -> Any:
    """The one that holds the values exactly, if the container has one."""
    if isinstance(recording.source, InSound) and recording.source.bits:
        fitting = [name for name, bits in BITS.items() if bits == recording.source.bits]
    else:
        fitting = ["FLOAT" if recording.values.dtype == np.float32 else "DOUBLE"]
    check = netsim.require("soundfile", "sound").check_format
    return next((subtype for subtype in fitting if check(container, subtype)), None)


def _check_whole(file: Path, log: str) -> None:
    """Some writers count the header as sound, so a little may be missing."""
    for promised, held in (map(int, sizes) for sizes in _SHORT.findall(log)):
        if held + 1024 < promised < _UNKNOWN_LENGTH:
            raise InputError(
                f"{file} is cut short, with {held:,} of its {promised:,} bytes of sound; "
                "copy it again, or save what is left as a new file"
            )
