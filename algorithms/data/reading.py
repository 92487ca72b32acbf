"""From a file or a folder to recordings. Learning and `netsim apply` both read through here."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from algorithms.data.formats import Format, format_of
from algorithms.data.formats.tables import Text
from algorithms.data.owners import natural
from algorithms.data.recording import Recording
from algorithms.data.selection import Selection

BY_PLACE = ("folder", "file")  # what `person` may be in place of a column


def read(file: Path, keys: Selection) -> Recording:
    """A file of no known format is taken for a text table."""
    form = format_of(file) or Text()
    with form.blamed(file):
        return form.read(file, keys)


class Folder:
    """Its recordings at any depth. Tables beside pictures, say, are taken only to describe them.

    Attributes:
        left_out: Such files.
    """

    def __init__(self, path: Path, keys: Selection) -> None:
        self.path, self._files = path, dict[Format, list[Path]]()
        for file in sorted(path.rglob("*"), key=lambda file: natural(file.as_posix())):
            hidden = any(map(_is_hidden, file.relative_to(path).parts))
            if not hidden and file.is_file() and (form := format_of(file)):
                self._files.setdefault(form, []).append(file)
        kinds = ["signals" if keys.is_signal else "pictures", "arrays", "tables"]
        held = {form.holds for form in self._files}
        self._kind = next((kind for kind in kinds if kind in held), next(iter(held), None))
        self._keys = keys.model_copy(update={"person": None}) if keys.person in BY_PLACE else keys
        self.left_out = [
            file for form, own in self._files.items() if form.holds != self._kind for file in own
        ]

    def __iter__(self) -> Iterator[Recording]:
        notes = [
            f"{self.path}: read its {self._kind}, and left out {len(self.left_out):,} other files, "
            f"such as {file.name}"
            for file in self.left_out[:1]
        ]
        for form, files in self._files.items():
            for recording in form.read_all(files, self._keys) if form.holds == self._kind else ():
                yield replace(recording, notes=[*notes, *recording.notes])
                notes = []

    def place(self, recording: Recording) -> Path:
        return recording.path.relative_to(self.path)


def _is_hidden(name: str) -> bool:
    """Desktops leave files behind, and `netsim apply` leaves pages with figures."""
    return name.startswith((".", "~$")) or name.endswith(".report")
