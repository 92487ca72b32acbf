"""What a user is told of their files, in few sentences however many files there are."""

from __future__ import annotations

from collections import Counter

import numpy as np

from algorithms.data.sheet import Sheet

NOTES = 10  # on files, of which there may be thousands


def scattered_persons(train: dict[int, Sheet], test: dict[int, Sheet]) -> list[str]:
    sites = Counter(name for s in train.values() for name in np.unique(s.tags["person"]).tolist())
    tested = {name for sheet in test.values() for name in sheet.tags["person"].tolist()}
    found = {
        "at several sites, each of which takes them for a person of its own": sum(
            count > 1 for count in sites.values()
        ),
        "both for training and under `new`": len(tested & sites.keys()),
    }
    return [f"{count:,} of the persons have rows {how}" for how, count in found.items() if count]


def assumptions(sheets: list[Sheet]) -> list[str]:
    """The files' notes, with those that differ only in their file as one."""
    alike: dict[str, list[str]] = {}
    for note in (note for sheet in sheets for note in sheet.notes):
        alike.setdefault(note.partition(": ")[2], []).append(note)
    notes = [
        f"{first} (and so in {len(others):,} more of the files)" if others else first
        for first, *others in alike.values()
    ]
    if len(notes) > NOTES + 1:
        notes[NOTES:] = [f"{len(notes) - NOTES:,} more notes on data files are not shown"]
    return notes
