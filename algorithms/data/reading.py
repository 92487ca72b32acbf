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
from netsim import InputError

BY_PLACE = ("folder", "file")  # what `person` may be in place of a column


def read(file: Path, keys: Selection, otherwise: type[Format] = Text) -> Recording:
    """A file of no known format is taken for a text table."""
    form = format_of(file) or otherwise()
    with form.blamed(file):
        return form.read(file, keys)


class Folder:
    """Its recordings at any depth. Tables beside pictures, say, are taken only to describe them.

    Attributes:
        kinds: What its files hold. Those of the first kind are read.
    """

    def __init__(self, path: Path, keys: Selection) -> None:
        self.path, self._files = path, dict[Format | None, list[Path]]()
        self._numbers: dict[Path, int] = {}
        for file in sorted(path.rglob("*"), key=lambda file: natural(file.as_posix())):
            hidden = any(map(_is_hidden, file.relative_to(path).parts))
            if not hidden and (file.is_file() or file.is_symlink()):
                self._files.setdefault(format_of(file), []).append(file)
                self._numbers[file] = len(self._numbers) + 1
        order = ["signals" if keys.is_signal else "pictures", "arrays", "tables"]
        held = {form.holds for form in self._files if form}
        self.kinds = [kind for kind in order if kind in held] + sorted(held - set(order))
        self._taken = [form for form in self._files if form and form.holds == self.kinds[0]]
        self._others = [f for it, own in self._files.items() if it not in self._taken for f in own]
        self._keys = keys.model_copy(update={"person": None}) if keys.person in BY_PLACE else keys

    def __iter__(self) -> Iterator[Recording]:
        others = self._others
        if others and not self._taken:
            raise InputError(f"{self.path} holds no files of a known format, but {others[0].name}")
        left_out = f"left out {len(others):,} of its files, such as"
        notes = [f"{self.path}: read its {self.kinds[0]}, and {left_out} {f}" for f in others[:1]]
        for form in self._taken:
            for recording in form.read_all(self._files[form], self._keys):
                yield replace(recording, notes=[*notes, *recording.notes])
                notes = []

    def place(self, recording: Recording) -> Path:
        return recording.path.relative_to(self.path)

    def unnamed(self, note: str, recording: Recording) -> str:
        """One of its notes, fit for a result: files are often named after patients."""
        for file in sorted([recording.path, *self._others[:1]], key=str, reverse=True):
            note = note.replace(str(file), f"file {self._numbers[file]} of {self.path}")
        return note


def _is_hidden(name: str) -> bool:
    """Desktops leave files behind, and `netsim apply` leaves pages with figures."""
    return name.startswith((".", "~$")) or name.endswith((".report", "Thumbs.db", "desktop.ini"))
