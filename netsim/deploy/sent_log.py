"""The log of everything that leaves a site: a line of JSON for each frame, written beforehand."""

from __future__ import annotations

import base64
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from netsim.deploy.frames import Kind
from netsim.site.payload import Packed

NAME = "sent.jsonl"


class SentLog:
    """With `afresh`, an earlier run's log is set aside once something leaves.

    A neighbour that is refused calls again and again, and gets the same greeting. Those repeats
    are listed afterwards, as one line with their number as `times`.
    """

    def __init__(self, folder: Path, afresh: bool = False) -> None:
        self._path, self._afresh = folder / NAME, afresh
        self._file: BinaryIO | None = None
        self._greetings: dict[object, tuple[bytes, int]] = {}  # if nothing else has followed

    def write(self, to: object, frame: bytes, notes: dict[str, Any]) -> None:
        greeting, repeats = self._greetings.pop(to, (b"", 0))
        if frame == greeting:
            self._greetings[to] = frame, repeats + 1
            return
        if repeats:
            self._append(to, greeting, {"times": repeats})
        if frame[0] == Kind.HELLO:
            self._greetings[to] = frame, 0
        self._append(to, frame, notes)

    def close(self) -> None:
        for to, (greeting, repeats) in self._greetings.items():
            if repeats:
                self._append(to, greeting, {"times": repeats})
        if self._file:
            self._file.close()

    def _append(self, to: object, frame: bytes, notes: dict[str, Any]) -> None:
        line = {
            "time": timestamp(),
            "to": str(to),
            "kind": Kind(frame[0]).name.lower(),
            **notes,
            "frame_bytes": len(frame) * notes.get("times", 1),
            "frame": base64.b64encode(frame).decode(),
        }
        self._file = self._file or self._open()
        self._file.write(json.dumps(line).encode() + b"\n")
        self._file.flush()  # so that it is there even if the process is killed

    def _open(self) -> BinaryIO:
        path = self._path
        if self._afresh and path.exists():
            path.rename(path.with_stem(f"sent-until-{time.strftime('%Y%m%d-%H%M%S')}"))
        file = open(os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "r+b")  # noqa: SIM115
        if file.seek(0, os.SEEK_END):
            file.seek(-1, os.SEEK_END)
            file.write(b"\n" * (file.read(1) != b"\n"))
        return file


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def read_sent(folder: Path) -> Iterator[dict[str, Any]]:
    """Its lines. One that a crash cut short is left out, since its frame never left."""
    with suppress(FileNotFoundError), (folder / NAME).open("rb") as lines:
        for line in lines:
            with suppress(ValueError):
                yield json.loads(line)


def outline(payload: Any) -> str:
    """Types and sizes, such as `(11 bytes, uint32[128, 65])`."""
    if isinstance(payload, np.ndarray):
        return f"{payload.dtype}{list(payload.shape)}"
    if isinstance(payload, Packed):
        return f"an array in {payload.nbytes} bytes"
    if isinstance(payload, bytes | bytearray):
        return f"{len(payload)} bytes"
    if isinstance(payload, tuple | list | set | frozenset | dict):
        items = list(payload.values() if isinstance(payload, dict) else payload)
        more = [f"and {len(items) - 8} more"] * (len(items) > 8)
        return f"({', '.join([*map(outline, items[:8]), *more])})"
    return "None" if payload is None else type(payload).__name__
