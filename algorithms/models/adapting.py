"""How a site refines a shared model on its own rows, and chooses whether to. Nothing is sent."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from algorithms.data.rows import Rows
from algorithms.models.model import HELD, Model
from algorithms.models.sums import Parameters
from algorithms.models.visit import learning_alone

STRENGTHS = 1.0, 0.1  # with which the shared model holds its place
FEWEST = 50  # rows to choose on
STRETCHES, EVERY = 25, 5  # of a site's rows, in their order, one in so many is set aside
MOST, MOST_SCORED = 10**6, 6000  # rows
VISITS, STEPS = 12, 7  # of the trial of learning alone
MARGIN = 0.02  # of the error, for the chance in stochastic steps
TINY = 1e-150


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
    it is, and a refinement must win clearly.
    """
    if len(rows) < FEWEST or alone is None:
        return Choice("shared", shared)
    rows = rows.take(slice(None, None, 1 + len(rows) // MOST))
    # Whole stretches, since neighbouring cuts overlap.
    aside = np.arange(len(rows)) * STRETCHES // len(rows) % EVERY == EVERY // 2
    most = rows.take(~aside)
    seen, unseen = (own[:: 1 + len(own) // MOST_SCORED] for own in (most, rows.take(aside)))

    def errors(some: np.ndarray, parameters: Parameters) -> np.ndarray:
        """Stretch by stretch. None is zero."""
        each = model.encode(some, parameters).errors() + TINY
        return np.array([own.sum() for own in np.array_split(each, STRETCHES // EVERY)])

    lone = model.sized_as(alone)
    *_, trial = learning_alone(lone, lone.start(rng, rows.shape[1:]), most, VISITS, STEPS, rng)
    trial = lone.polished(most, trial, rng)
    # The trial is brief, and is credited with what the full run gains by taking longer.
    longer = min(1, errors(seen, alone).sum() / errors(seen, trial).sum())
    rival, by_heart = longer * errors(unseen, trial), 1.0
    if model.interchangeable:
        # Atoms learn single rows by heart, and less so with more sites. This errs on the high side.
        by_heart = max(1, rival.sum() / errors(unseen, alone).sum()) ** min(1, 2 / sites)

    def refined(strength: float) -> np.ndarray:
        """Its errors, raised by the flattery of as much of the shared model as it keeps."""
        kept = strength * HELD / (strength * HELD + len(most))
        tried = model.beside(model.adapted(most, shared, strength, rng), trial)
        return by_heart**kept * errors(unseen, tried)

    ours, strength = min(((refined(own), own) for own in STRENGTHS), key=lambda pair: pair[0].sum())
    if _wins(ours, rival, 0 if rows.shape[1] <= model.one_sum else MARGIN):
        return Choice("adapted", model.beside(model.adapted(rows, shared, strength, rng), alone))
    return Choice("alone", alone)


def _wins(ours: np.ndarray, theirs: np.ndarray, margin: float) -> bool:
    """By the margin in all, and by a standard error where every stretch counts alike."""
    gains = np.log(theirs) - np.log(ours)
    steady = gains.mean() > gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(steady and ours.sum() < (1 - margin) * theirs.sum())
