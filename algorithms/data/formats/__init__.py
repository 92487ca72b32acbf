"""The formats that are read and written. Each module here adds its own, by defining a `Format`."""

from __future__ import annotations

import functools
import importlib
import importlib.metadata
import pkgutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, Literal

from algorithms.data.recording import Recording
from algorithms.data.selection import Selection
from netsim import InputError

_DEFINED: list[Format] = []


class Format:
    """Reads files of one kind as recordings, and writes recordings as such files.

    Defining a subclass is enough to add it. In a package of your own, name the subclass as an
    entry point of the group `netsim.formats`.

    Attributes:
        name: What users call it.
        suffixes: Those of its files, in lower case.
        holds: What its files are. In a folder, pictures or signals come before arrays, and those
            before tables, which may only describe them.
        keeps: Which of `Recording.contents` it keeps, of a recording from any format.
        gzips: Whether it compresses a file whose name ends in .gz.
    """

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]
    holds: ClassVar[Literal["pictures", "signals", "arrays", "tables"]]
    keeps: ClassVar[frozenset[str]] = frozenset({"exact values"})
    gzips: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "suffixes" in vars(cls):
            _DEFINED.insert(len(_DEFINED) * cls.__module__.startswith(__name__), cls())

    def read(self, path: Path, keys: Selection) -> Recording:
        """The file, or the variable and the channels of it that `keys` name."""
        raise NotImplementedError

    def read_all(self, files: Sequence[Path], keys: Selection) -> Iterator[Recording]:
        """The recordings in some of a folder's files, where one may span several."""
        for file in files:
            with self.blamed(file):
                recording = self.read(file, keys)
            yield recording

    def loses(self, recording: Recording, path: Path) -> set[str]:
        """What a file at `path` would not keep. Raises `Unfit` if it can't hold the values."""
        return recording.contents - self.keeps

    def write(self, recording: Recording, path: Path) -> None:
        """Write the file, and beside it any others that belong to it."""
        raise NotImplementedError

    def recognises(self, path: Path) -> bool:
        """Whether a file that exists is of this format whatever its suffix says."""
        return False

    @contextmanager
    def blamed(self, path: Path) -> Iterator[None]:
        """A library may raise anything on a damaged file."""
        try:
            yield
        except InputError as error:
            if str(path) in str(error) or error.key:
                raise
            raise InputError(f"can't read {path}: {error}") from None
        except Exception as error:
            if isinstance(error, OSError) and error.filename:
                other = "" if Path(error.filename) == path else f", which needs {error.filename}"
                raise InputError(f"can't read {path}{other}: {error.strerror}") from None
            cause = str(error).strip() or "it is damaged"
            raise InputError(f"can't read {path} as {self.name}: {cause}") from None


class Unfit(Exception):
    """Says what a format can hold, where that is not the recording's shape or type."""


def suffix(path: Path) -> str:
    """That of the format: .nii for a.NII.gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_own(recording: Recording, path: Path) -> bool:
    """Whether the file can be the recording's own again, with other values."""
    return recording.source is not None and suffix(recording.path) == suffix(path)


def named_by(path: Path) -> Format | None:
    """The format that the suffix names."""
    return next((own for own in every_format() if suffix(path) in own.suffixes), None)


def format_of(file: Path) -> Format | None:
    """The format of a file that exists, if it is of any."""
    return next((own for own in every_format() if own.recognises(file)), None) or named_by(file)


def every_format() -> list[Format]:
    """Users' own come first, so that they can take a suffix over."""
    _import_all()
    return _DEFINED


@functools.cache
def _import_all() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    for point in importlib.metadata.entry_points(group="netsim.formats"):
        try:
            point.load()
        except Exception as error:  # without it, its files would be taken for another format's
            raise InputError(
                f"the format {point.name} can't be loaded from {point.value}: {error}; "
                "repair or uninstall its package"
            ) from error


def starts_with(path: Path, mark: bytes, offset: int = 0) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(offset + len(mark))[offset:] == mark
    except OSError:
        return False  # reading it will say why
