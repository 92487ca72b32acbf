"""From a recording to a file that loses nothing of it, or else to a refusal that says what."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from algorithms.data.formats import Format, Unfit, every_format, format_of, is_own, named_by, suffix
from algorithms.data.formats.tables import Text
from algorithms.data.recording import Recording
from netsim import InputError, atomically


def check(recording: Recording, path: Path, lossy: bool = False) -> Format:
    """The format that will write it. With `lossy`, only its shape and its type must fit."""
    form = (format_of(recording.path) or Text()) if is_own(recording, path) else named_by(path)
    try:
        if form is None:
            raise Unfit("has the suffix of no format that is written")
        if path.suffix.lower() == ".gz" and not form.gzips:
            raise Unfit("can't be gzipped")
        if (lost := form.loses(recording, path)) and not lossy:
            raise Unfit(f"would lose the input's {', '.join(sorted(lost, key=str.lower))}")
    except Unfit as problem:
        cures = [f"write {' or '.join(fit[:3])}"] if (fit := _fitting(recording, path)) else []
        cures += ["pass --lossy to accept that"] * str(problem).startswith("would lose")
        raise InputError(
            f"{path.name} {problem}; {', or '.join(cures) or 'try .npy with --lossy'}"
        ) from None
    return form


def write(recording: Recording, path: Path, lossy: bool = False) -> None:
    """A file that is not there yet, as none is at first in a `staged` place."""
    if path.exists():
        raise InputError(f"two of the inputs would be written as {path.name}; rename one")
    form = check(recording, path, lossy)
    if recording.scale and "scale" in form.loses(recording, path):
        recording = replace(recording.in_physical_units(), source=None)
        form = check(recording, path, lossy)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        form.write(recording, path)
    except (InputError, OSError):
        raise
    except Exception as error:  # its library may refuse something that the input holds
        raise InputError(f"can't write {path.name} as {form.name}: {error}") from None


def renamed(path: Path, ending: str | None) -> Path:
    """With that suffix in place of its own, if one is given."""
    if ending is None:
        return path
    return path.with_name(f"{Path(path.name.removesuffix('.gz')).stem}.{ending.lstrip('.')}")


def _fitting(recording: Recording, path: Path) -> list[str]:
    """The suffixes that would lose nothing, the input's own first."""
    found = []
    for form in every_format():
        for own in form.suffixes:
            with suppress(Unfit, InputError):
                if not form.loses(recording, path.with_name(f"out{own}")):
                    found.append(own)
                    break
    return sorted(found, key=lambda own: (own != suffix(recording.path), own))


@contextmanager
def staged(out: Path, overwrite: bool) -> Iterator[Path]:
    """A stand-in for `out`. What is written there or beside it is moved into place at the end.

    So a failure leaves nothing behind, and the input may also be the output.
    """
    try:
        with atomically(out) as stand_in:
            yield stand_in
            for file in filter(Path.is_file, stand_in.parent.rglob("*")):
                target = out.parent / file.relative_to(stand_in.parent)
                check_free(target, overwrite and not target.is_dir())
    except OSError as error:
        raise InputError(f"can't write {out}: {error.strerror or error}") from None


def check_free(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path} is already there; choose another name, or pass --overwrite")
