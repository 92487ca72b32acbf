"""Opening users' files."""

from __future__ import annotations

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from netsim.base import limits
from netsim.base.errors import InputError

MARK = "\N{BYTE ORDER MARK}"


def suffix(path: Path) -> str:
    """That of the format: .csv for a.CSV.gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame the file for what a library raises on it, which for a damaged one may be anything."""
    try:
        yield
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"can't read {path}: {error}; if it is text, save it as UTF-8, or set `encoding`, "
            "such as cp1252 or utf-16; if not, it is of no format that is read"
        ) from None
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).strip()
        raise InputError(f"can't read {path}: {cause}") from None


def read_bytes(path: Path, growth: int) -> bytes:
    """Unzip .gz. Refuse a file that can't fit in memory once parsed, at `growth` times its size."""
    limits.fit_in_memory(growth * path.stat().st_size, f"reading {path}")
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    content = bytearray()
    with gzip.open(path) as file:
        while block := file.read(2**24):
            content += block
            limits.fit_in_memory(growth * len(content), f"reading the start of {path}")
    return bytes(content)
