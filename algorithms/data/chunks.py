"""The named parts that PNG, WebP, WAV, AIFF and FLAC files are made of.

Libraries skip the parts that they don't know. Listing them all is what lets a format copy those
too, or say that they would be lost.
"""

from __future__ import annotations

from pathlib import Path
from typing import Literal, NamedTuple

# By a file's first bytes, where its first chunk is.
_FIRST = {b"\x89PNG": 8, b"fLaC": 4, b"RIFF": 12, b"RIFX": 12, b"RF64": 12, b"FORM": 12}
_FLAC_BLOCKS = "STREAMINFO PADDING APPLICATION SEEKTABLE VORBIS_COMMENT CUESHEET PICTURE"


class Chunk(NamedTuple):
    name: str
    start: int  # in the file, of its own header
    stop: int

    def read(self, path: Path) -> bytes:
        with path.open("rb") as file:
            file.seek(self.start)
            return file.read(self.stop - self.start)


def chunks(path: Path) -> list[Chunk]:
    """None, for a file of another kind. Those of FLAC stop where its sound begins."""
    found, end = list[Chunk](), path.stat().st_size
    with path.open("rb") as file:
        mark = file.read(4)
        start = _FIRST.get(mark, end)
        order: Literal["little", "big"] = "little" if mark in (b"RIFF", b"RF64") else "big"
        while start + 8 <= end:
            file.seek(start)
            head = file.read(8)
            if mark == b"\x89PNG":
                name, size, last = head[4:], 12 + int.from_bytes(head[:4]), head[4:] == b"IEND"
            elif mark == b"fLaC":
                name = dict(enumerate(_FLAC_BLOCKS.encode().split())).get(head[0] % 128, b"other")
                size, last = 4 + int.from_bytes(head[1:4]), head[0] >= 128
            else:
                name, size, last = head[:4], 8 + int.from_bytes(head[4:], order), False
                size += size % 2
            if not (name.isascii() and name.decode().isprintable()):
                break
            found.append(Chunk(name.decode().strip(), start, start + size))
            start = end if last else start + size
    return found


def other_chunks(path: Path, known: str) -> dict[str, None]:
    """As the metadata of a recording."""
    return {f"{own.name} chunk": None for own in chunks(path) if own.name not in known.split()}
