"""Sound, through soundfile. It runs from -1 to 1."""

from __future__ import annotations

import io
import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import netsim
from algorithms.data.chunks import chunks, other_chunks
from algorithms.data.formats import Format, Unfit, suffix
from algorithms.data.recording import Recording, copied, slabs, spooled
from algorithms.data.scale import Scale
from algorithms.data.selection import Selection
from netsim import InputError

BITS = {"PCM_S8": 8, "PCM_U8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}
CONTAINERS = {".wav": "WAV", ".flac": "FLAC", ".aif": "AIFF", ".aiff": "AIFF"}
LOSSY = {".ogg": "OGG", ".mp3": "MP3"}
MOST_CHANNELS = {"FLAC": 8, "MP3": 2}
# libsndfile reads what is left of a WAV or AIFF file, and only logs that some is missing.
_SHORT = re.compile(r"^ *(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
_UNKNOWN_LENGTH = 0x7F000000  # a program that writes to a pipe promises this many bytes, or more
TAGS, OTHERS = "title and other tags", "other channels"
# Chunks that hold the sound, its coding, padding, or tags.
_UNDERSTOOD = """fmt ds64 data fact PEAK JUNK junk FLLR PAD LIST id3 ID3 COMM SSND FVER NAME AUTH
(c) ANNO STREAMINFO PADDING SEEKTABLE VORBIS_COMMENT PICTURE"""


class InSound(NamedTuple):
    bits: int | None  # of its whole numbers
    container: str
    subtype: str
    order: str  # of the bytes in a value
    start: int  # of the values, if the file is not compressed
    every: np.ndarray  # channel


class Sound(Format):
    name = "sound"
    suffixes = (*CONTAINERS, *LOSSY)
    holds = "signals"
    keeps = Format.keeps | {"sample rate", "scale", TAGS, OTHERS}

    def read(self, path: Path, keys: Selection) -> Recording:
        with path.open("rb") as stream, _soundfile().SoundFile(stream) as sound:
            _check_whole(path, sound.extra_info)
            # Lossy formats decode to floats, which may pass full scale.
            bits = BITS.get(sound.subtype)
            kind = "float64" if sound.subtype == "DOUBLE" else _carrier(bits)
            order = sound.endian.replace("FILE", "BIG" if sound.format == "AIFF" else "LITTLE")
            coding = bits, sound.format, sound.subtype, order, stream.tell()
            values, done = spooled((sound.frames, sound.channels), kind), 0
            for slab in slabs(values):
                block = sound.read(len(values[slab]), kind, always_2d=True)
                values[done : done + len(block)] = block >> _spare(bits) if bits else block
                done += len(block)
            tags = {name: own for name, own in sound.copy_metadata().items() if own}
            plain = bits or sound.subtype in ("FLOAT", "DOUBLE") or sound.format in LOSSY.values()
        picked = None
        if keys.columns or keys.ignore:
            picked = keys.picked_channels(path, [""] * sound.channels)
            picked = None if picked == list(range(sound.channels)) else picked
        metadata = {TAGS: tags, f"coding as {coding[2]}": not plain, OTHERS: picked}
        chosen = values[:done] if picked is None else values[:done, picked]
        return Recording(
            path,
            chosen if sound.channels > 1 else chosen.ravel(),
            ("time", "channel")[: 1 + (sound.channels > 1)],
            scale=Scale.of(0, 2 ** (bits - 1)) if bits else None,
            limits=(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if bits else None,
            rate=sound.samplerate,
            full_scale=True,
            metadata={name: own for name, own in metadata.items() if own}
            | other_chunks(path, _UNDERSTOOD),
            source=InSound(*coding, values[:done]),
        )

    def loses(self, recording: Recording, path: Path) -> set[str]:
        if not recording.rate or recording.rate % 1 or recording.arranged_axes[0] != "time":
            raise Unfit("holds only a signal with a whole number of samples a second")
        if _is_own(recording, path):
            return set()
        container = (CONTAINERS | LOSSY)[suffix(path)]
        if recording.arranged().shape[-1] > (most := MOST_CHANNELS.get(container, 1024)):
            raise Unfit(f"holds at most {most} channels")
        if container == "FLAC" and not _subtype(recording, container):
            raise Unfit("holds only whole numbers of up to 24 bits, and would clip or round these")
        lost = recording.contents - self.keeps
        lost |= {"exact values"} if suffix(path) in LOSSY else set()
        if not isinstance(recording.source, InSound):
            return lost | recording.contents & {"scale"}
        return lost | _tags_lost(recording, container)

    def write(self, recording: Recording, path: Path) -> None:
        """A file of the input's own kind keeps every chunk of it."""
        container = (CONTAINERS | LOSSY)[suffix(path)]
        if picked := recording.metadata.get(OTHERS):
            every = copied(recording.source.every)
            every[:, picked] = recording.values
            recording = replace(recording, values=every)
        if not _is_own(recording, path):
            _encode(recording, path, container, slabs(recording.values))
        elif container == "FLAC":
            _write_flac(recording, path)
        else:
            bits, _, subtype, order, start, _ = recording.source
            with shutil.copyfile(recording.path, path).open("r+b") as file:
                file.seek(start)
                for slab in slabs(recording.values):
                    block = _block(recording, slab, bits)
                    _soundfile().write(raw := io.BytesIO(), block, 1, subtype, order, "RAW")
                    file.write(raw.getvalue())


def _soundfile() -> Any:
    return netsim.require("soundfile", "sound")


def _is_own(recording: Recording, path: Path) -> bool:
    source = recording.source
    if not isinstance(source, InSound) or source.subtype not in (*BITS, "FLOAT", "DOUBLE"):
        return False
    kind = "WAV" if source.container in ("WAVEX", "RF64") else source.container
    return kind == CONTAINERS.get(suffix(path)) and (kind != "FLAC" or bool(chunks(recording.path)))


def _encode(recording: Recording, file: Any, container: str, parts: list[tuple]) -> None:
    subtype, channels = _subtype(recording, container), recording.arranged().shape[-1]
    rate = round(recording.rate or 0)
    with _soundfile().SoundFile(file, "w", rate, channels, subtype, format=container) as sound:
        for name, text in recording.metadata.get(TAGS, {}).items():
            setattr(sound, name, text)
        for slab in parts:
            sound.write(_block(recording, slab, BITS.get(subtype)))


def _block(recording: Recording, slab: tuple, bits: int | None) -> np.ndarray:
    return recording.arranged()[slab] << _spare(bits) if bits else recording.physical(slab)


def _write_flac(recording: Recording, path: Path) -> None:
    """The new sound, under the input's chunks. Its table of places to seek would be wrong."""
    with tempfile.TemporaryDirectory() as folder:
        _encode(recording, new := Path(folder, "new"), "FLAC", slabs(recording.values))
        kept = [own for own in chunks(recording.path)[1:] if own.name != "SEEKTABLE"]
        blocks = [chunks(new)[0].read(new), *(own.read(recording.path) for own in kept)]
        with new.open("rb") as sound, path.open("wb") as file:
            file.write(sound.read(4))
            for number, block in enumerate(blocks, 1):  # the highest bit marks the last
                file.write(bytes([block[0] % 128 + 128 * (number == len(blocks))]) + block[1:])
            sound.seek(chunks(new)[-1].stop)
            shutil.copyfileobj(sound, file)


def _tags_lost(recording: Recording, container: str) -> set[str]:
    """By trial, since libsndfile reads only some tags, and writes fewer to some containers."""
    if container in LOSSY.values():
        return set()  # which is refused as it is
    _encode(recording, trial := io.BytesIO(), container, [(slice(1),)])
    trial.seek(0)
    with _soundfile().SoundFile(trial) as sound:
        kept = "\n".join(sound.copy_metadata().values())
    tinytag = netsim.require("tinytag", "sound")
    try:
        tags = tinytag.TinyTag.get(recording.path, duration=False, image=True)
    except tinytag.TinyTagException:  # it doesn't know WAV's rarer variants
        return set()
    return ({"picture"} if tags.images.any else set()) | {
        f"{name} tag"
        for name, texts in tags.as_dict().items()
        if isinstance(texts, list)
        and not name.startswith(("encod", "tlen"))  # which describe the compression and the length
        and any(text not in kept for text in texts)
    }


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
    check = _soundfile().check_format
    return next((subtype for subtype in fitting if check(container, subtype)), None)


def _check_whole(file: Path, log: str) -> None:
    """Some writers count the header as sound, so a little may be missing."""
    for promised, held in (map(int, sizes) for sizes in _SHORT.findall(log)):
        if file.stat().st_size < promised < _UNKNOWN_LENGTH:
            raise InputError(
                f"{file} is cut short, with {held:,} of its {promised:,} bytes of sound; "
                "copy it again, or save what is left as a new file"
            )
