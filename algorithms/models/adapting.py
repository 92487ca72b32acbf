"""How a site refines a shared model on its own rows, and chooses whether to. Nothing is sent."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from algorithms.data.rows import Rows
from algorithms.models.model import Model
from algorithms.models.sums import Parameters
from algorithms.models.visit import learning_alone

STRENGTHS = 1.0, 0.1  # with which the shared model holds its place
FEWEST = 50  # rows to choose on
STRETCHES, EVERY = 25, 5  # of a site's rows, in their order, one in so many is set aside
MOST, MOST_SCORED = 10**6, 6000  # rows
VISITS, STEPS = 12, 7  # of the trial of learning alone
MARGIN = 0.02  # of the error, by which refining must beat learning alone


class Choice(NamedTuple):
    name: str  # shared, adapted or alone
    parameters: Parameters


def chosen(
    model: Model,
    rows: Rows,
    shared: Parameters,
    alone: Parameters | None,
    sites: int,
    rng: np.random.Generator,
) -> Choice:
    """Each way is tried on most of the rows, and scored on the rest. The best then gets them all.

    The shared model has seen the rows that are set aside, which flatters it. So it is not tried as
    it is, and a refinement must win by more than a margin and a standard error.
    """
    if len(rows) < FEWEST or alone is None:
        return Choice("shared", shared)
    rows = rows.take(slice(None, None, 1 + len(rows) // MOST))
    # Whole stretches, since neighbouring cuts overlap.
    aside = np.arange(len(rows)) * STRETCHES // len(rows) % EVERY == EVERY // 2
    most = rows.take(~aside)
    seen, unseen = (own[:: 1 + len(own) // MOST_SCORED] for own in (most, rows.take(aside)))

    def errors(some: np.ndarray, parameters: Parameters) -> np.ndarray:
        """Stretch by stretch."""
        each = model.encode(some, parameters).errors()
        return np.array([own.sum() for own in np.array_split(each, STRETCHES // EVERY)])

    lone = model.for_rows(len(rows))
    *_, trial = learning_alone(lone, lone.start(rng, rows.shape[1:]), most, VISITS, STEPS, rng)
    trial = lone.polished(most, trial, rng)
    refined = {
        strength: errors(unseen, model.beside(model.adapted(most, shared, strength, rng), trial))
        for strength in STRENGTHS
    }
    strength = min(refined, key=lambda strength: refined[strength].sum())
    on_seen = errors(seen, trial).sum() or 1
    # The trial is brief, and is credited with what the full run gains by taking longer.
    longer = min(1, errors(seen, alone).sum() / on_seen)
    on_unseen, flattery = errors(unseen, trial), 1.0
    if model.interchangeable:
        # Atoms learn single rows by heart, and less so with more sites. This errs on the high side.
        by_heart = (on_unseen.sum() / len(unseen)) / (on_seen / len(seen))
        flattery = max(1, by_heart) ** min(1, 2 / sites)
    gains = (1 - MARGIN) * longer * on_unseen - flattery * refined[strength]
    if gains.mean() > gains.std(ddof=1) / np.sqrt(len(gains)):
        return Choice("adapted", model.beside(model.adapted(rows, shared, strength, rng), alone))
    return Choice("alone", alone)
