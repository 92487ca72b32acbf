"""What was read from one path, and how it is divided among sites and set aside for testing."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from algorithms.data import lots
from algorithms.data.cuts import BATCH, Cuts
from algorithms.data.preparation import Preparation
from algorithms.data.rows import Rows
from algorithms.data.samples import drawn_for_testing
from algorithms.data.split import Split
from netsim import Setting

BLANK = 0.25  # a strip that varies less than this, beside the average strip, is no fair test


@dataclass(frozen=True)
class Sheet:
    """Items that are each one sample, with what else their file says of them."""

    path: Path
    items: Rows
    files: list[Path]
    tags: dict[str, np.ndarray] = field(default_factory=dict)  # label, site, person and file
    found: Preparation = field(default_factory=Preparation)  # what its files state of themselves
    image_shape: tuple[int, ...] | None = None
    notes: list[str] = field(default_factory=list)
    missing: int = 0  # values

    def __len__(self) -> int:
        return len(self.items)

    @property
    def dim(self) -> int:
        return self.items.shape[1]

    @property
    def counts(self) -> np.ndarray | int:
        """How many samples each item gives."""
        return 1

    @property
    def individuals(self) -> np.ndarray | None:
        """Each item's person or else, if it is to be cut, its file."""
        return self.tags.get("person", self.tags.get("file"))

    @property
    def arrays(self) -> list[np.ndarray]:
        """The values, as their files store them."""
        return [part.whole if isinstance(part, Cuts) else part for part in self.items.parts]

    def prepared(self, preparation: Preparation) -> Rows:
        """The samples, under the preparation that all of a run's sheets share."""
        return replace(self.items, preparation=preparation)

    def bytes_in_memory(self) -> int:
        return sum(array.nbytes for array in self.arrays if not isinstance(array, np.memmap))

    def take(self, places: np.ndarray) -> Self:
        tags = {name: values[places] for name, values in self.tags.items()}
        return replace(self, items=self._some(places), tags=tags)

    def _some(self, places: np.ndarray) -> Rows:
        return self.items.take(places)

    def for_sites(self, sites: int) -> Self:
        """The same, as items that can be dealt out to so many."""
        return self

    def deal(
        self, split: Split, setting: Setting, labels: np.ndarray | None, classes: int
    ) -> list[np.ndarray]:
        """The numbers of each site's items. A person's all go to one site."""
        persons = self.individuals if setting.private else self.tags.get("person")
        if persons is not None:
            names, first, person = np.unique(persons, return_index=True, return_inverse=True)
            labels = None if labels is None else labels[first]
        if setting.private:
            drawn = lots.drawn(
                setting, "split", self.items.one_by_one() if persons is None else names
            )
            shares = split.deal_by_lot(setting, drawn, labels, classes)
        else:
            shares = split.deal(setting, len(self if persons is None else names), labels)
        if persons is None:
            return shares
        return [np.flatnonzero(np.isin(person, share)) for share in shares]

    def divide_persons(self, setting: Setting) -> tuple[Self, Self]:
        """The individuals to train on, and a share of them that is held out whole.

        The share is rounded down, so that a site with few keeps them all.
        """
        assert self.individuals is not None
        names, person = np.unique_inverse(self.individuals)
        drawn, share = lots.drawn(setting, "person", names), setting.evaluation.holdout
        ranks = drawn.argsort().argsort()
        held = drawn < share if setting.private else ranks < int(share * len(names))
        return self._divided(held[person])

    def divide(self, setting: Setting, index: int) -> tuple[Self, Self]:
        """What a site trains on, and what it holds out."""
        return self._divided(drawn_for_testing(setting, index, self.items))

    def _divided(self, held: np.ndarray) -> tuple[Self, Self]:
        return self.take(np.flatnonzero(~held)), self.take(np.flatnonzero(held))


class CutSheet(Sheet):
    """Items are signals or pictures. They are divided before they are cut, so no cuts overlap
    across the divide."""

    def __len__(self) -> int:
        return len(self.wholes)

    @property
    def wholes(self) -> list[Cuts]:
        return [part for part in self.items.parts if isinstance(part, Cuts)]

    @property
    def counts(self) -> np.ndarray:
        return np.array([len(cuts) for cuts in self.wholes], int)

    def _some(self, places: np.ndarray) -> Rows:
        parts = [self.items.parts[place] for place in places]
        return Rows(parts or [np.empty((0, self.dim))], self.items.preparation)

    def _pieces(self, pieces: list[tuple[int, np.ndarray]]) -> Self:
        """A sheet of pieces, each given with the number of the item that it is from."""
        sheet = self.take(np.array([number for number, _ in pieces], int))
        wholes = self.wholes
        parts = [replace(wholes[number], whole=piece) for number, piece in pieces]
        return replace(sheet, items=replace(sheet.items, parts=parts or sheet.items.parts))

    def for_sites(self, sites: int) -> Self:
        """With too few to go round, each is first cut into a stretch or a strip for each site."""
        if len(self) >= sites:
            return self
        stretches = (np.array_split(own.whole, sites, _roomy(own, sites)) for own in self.wholes)
        return self._pieces([(n, piece) for n, own in enumerate(stretches) for piece in own])

    def divide(self, setting: Setting, index: int) -> tuple[Self, Self]:
        """A stretch of each signal, or a strip of each picture, is held out.

        Of those that are too small for that, some are held out whole. What happens to an item
        depends on that item alone.
        """
        share = setting.evaluation.holdout
        train, test = list[tuple[int, np.ndarray]](), list[tuple[int, np.ndarray]]()
        for number, cuts in enumerate(self.wholes):
            axis = cuts.whole.ndim - 2  # of time or of x, which come last before the channels
            length, size = cuts.whole.shape[axis], cuts.size[axis]
            width = max(size, round(share * length))
            if 2 * share * length < size or length - width < size:
                held = share and lots.drawn(setting, "holdout", [_thinned(cuts.whole)])[0] < share
                (test if held else train).append((number, cuts.whole))
                continue
            start = _strip(cuts, axis, width)
            before, strip, after = np.split(cuts.whole, [start, start + width], axis)
            train += [(number, own) for own in (before, after) if own.shape[axis]]
            test.append((number, strip))
        return self._pieces(train), self._pieces(test)


def _roomy(cuts: Cuts, count: int) -> int:
    """The first axis with room for so many cuts."""
    room = np.floor_divide(cuts.whole.shape, cuts.piece)[:-1]
    return int(np.minimum(room, count).argmax())


def _strip(cuts: Cuts, axis: int, width: int) -> int:
    """Where to hold out: at the far end, unless that is blank, as a scan's edge is."""
    length = cuts.whole.shape[axis]
    some = np.moveaxis(_thinned(cuts.whole), axis, 0).astype(float)
    change = np.nan_to_num(np.diff(some, axis=0) ** 2).sum(axis=tuple(range(1, some.ndim)))
    places = np.linspace(0, length, len(change), endpoint=False)
    if change[places >= length - width].sum() >= BLANK * change.sum() * width / length:
        return length - width
    middle = places[np.searchsorted(change.cumsum(), change.sum() / 2)]
    return int(np.clip((middle - width / 2) // cuts.hop[axis] * cuts.hop[axis], 0, length - width))


def _thinned(whole: np.ndarray) -> np.ndarray:
    """Evenly spaced values, a batch of them at most."""
    while whole.size > BATCH:
        longest = int(np.argmax(whole.shape))
        whole = whole[(slice(None),) * longest + (slice(None, None, 2),)]
    return whole
