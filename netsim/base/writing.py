"""Writing files whole or not at all, and text that a spreadsheet will not run."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

SCRATCH = ".writing-"
_FORMULA = re.compile(r"\s*([=@]|[-+](?!(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?\s*\Z))")


@contextmanager
def atomically(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """A stand-in for `path`. What is written there or beside it takes its place if all goes well.

    A `durable` file is for its owner's eyes, and after a power cut is the old one or the new.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=path.parent) as scratch:
        yield Path(scratch, path.name)
        for file in list(filter(Path.is_file, Path(scratch).rglob("*"))):
            target = path.parent / file.relative_to(scratch)
            target.parent.mkdir(parents=True, exist_ok=True)
            if durable:
                file.chmod(0o600)
                _flush(file, os.O_RDWR)
            os.replace(file, target)
    if durable and os.name == "posix":
        _flush(path.parent, os.O_RDONLY)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_durably(path: Path, content: bytes) -> None:
    with atomically(path, durable=True) as scratch:
        scratch.write_bytes(content)


def inert(cell: Any) -> Any:
    """A cell for a CSV file. Text that a spreadsheet would run gets a quote in front."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _flush(path: Path, mode: int) -> None:
    handle = os.open(path, mode)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
