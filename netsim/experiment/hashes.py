"""The files that a run reads, and their hashes."""

from __future__ import annotations

import functools
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def named_files(block: Any) -> Iterator[Path]:
    """The files that a block of settings names, those of plug-ins among them."""
    return filter(Path.is_file, _named(block))


def by_folder(hashes: dict[str, str], block: Any) -> dict[str, str]:
    """With one hash for each folder that the block names, in place of those of its files.

    A scanner names what it puts in a folder after its patients, so a result must not list that.
    """
    named = set(_named(block))
    patterns = [str(path) for path in named if not path.exists()]
    listed, folders = dict[str, str](), defaultdict[str, list[str]](list)

    @functools.cache
    def is_named(path: Path) -> bool:
        return path in named or any(map(path.match, patterns))

    for name, digest in hashes.items():
        file = Path(name)
        if file not in named and (folder := next(filter(is_named, file.parents), None)):
            folders[str(folder)].append(f"{digest}  {file.relative_to(folder).as_posix()}\n")
        else:
            listed[name] = digest
    for name, lines in folders.items():
        listing = "".join(sorted(lines)).encode(errors="surrogateescape")
        listed[name] = hashlib.sha256(listing).hexdigest()
    return listed


def _named(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif hasattr(type(value), "model_fields"):
        file, _, _ = getattr(value, "kind", "").rpartition(":")
        if file.endswith(".py"):
            yield Path(file)
        yield from _named(vars(value))
    elif isinstance(value, dict | tuple | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _named(item)
