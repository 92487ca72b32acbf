"""How one set of rows improves a model, without undoing what earlier ones taught it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from algorithms.coding.atoms import needless, unit
from algorithms.data.rows import Rows
from algorithms.models.batches import OVERSHOOT, by_energy, evenly
from algorithms.models.model import Model
from algorithms.models.sums import Parameters, Sums

EARLY = 0.6  # the share of a run in which directions are renewed; the rest lets them settle
RENEWED = 15  # one direction in so many is renewed in a visit, at most
PARALLEL = 0.9  # the length of the mean of unit rows, above which they count as that
# Each of these goes from its first value to its second in the course of a run.
MEMORY = 0.25, 1.0  # the visits whose usage is remembered, as a share of `remembered`
ANCHOR = 0.05, 0.3  # the share of that usage which pulls a direction back to where it arrived
INERTIA = 0.3, 1.0  # the share which only shortens its steps


def on_the_way(ends: tuple[float, float], progress: float) -> float:
    """From the first of two values to the second by equal factors, as progress goes to 1."""
    return ends[0] * (ends[1] / ends[0]) ** min(max(progress, 0), 1)


class Cargo(NamedTuple):
    """A model's directions, and sums over the rows that they have lately been fitted to."""

    directions: np.ndarray
    usage: np.ndarray
    error: float  # the squared residuals


def share_an_offset(unit_rows: np.ndarray) -> bool:
    """Whether one is so large that the rows are nearly parallel."""
    return bool(np.linalg.norm(unit_rows.mean(axis=0)) > PARALLEL)


def from_rows(model: Model, rows: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """First directions: these rows where the model allows that, and `otherwise` for the rest.

    Rows that share a large offset are nearly parallel, and from such a start little is learned.
    Their mean is then one direction, and the others are what is left of them without it.
    """
    if not (model.interchangeable and len(rows)):
        return otherwise
    rows = unit(np.nan_to_num(rows))
    if share_an_offset(rows):
        mean = unit(rows.mean(axis=0))
        rows = np.vstack([mean, rows[1:] - np.outer(rows[1:] @ mean, mean)])
    return model.settled(np.vstack([rows, otherwise[len(rows) :]]), otherwise)


class Visit:
    """Stochastic steps on one site's rows. Go through `steps`, and then take the `result`.

    With P a batch's pull, u the usage of recent batches, U that of earlier visits and D0 the
    directions as they came, a step is w (P + a U (D0 - D)) / (u + (w a + b) U), for the overshoot
    w, the anchor a and the inertia b. So a direction that other sites need stays where they left
    it, while one that they hardly use is free to serve this site. The result is the mean of the
    later half of the steps.

    `progress` goes from 0 to 1 over a run's visits, and `remembered` is how many of them hold the
    directions steady by its end.
    """

    def __init__(
        self, model: Model, cargo: Cargo, progress: float, remembered: int, renew: bool = False
    ) -> None:
        self._model = model.thorough(progress if renew else 1)
        self._came, self._renew = cargo, renew and progress < EARLY
        self._keep = 1 - 1 / (remembered * on_the_way(MEMORY, (progress - 0.4) / 0.4))
        self._anchor = on_the_way(ANCHOR, progress)
        self._damping = OVERSHOOT * self._anchor + on_the_way(INERTIA, progress)
        self.result = cargo  # as it came, if the rows have nothing to teach

    def steps(self, rows: Rows, count: int, rng: np.random.Generator) -> Iterator[float]:
        """Takes so many, and yields the flops of each."""
        model, size = self._model, self._model.size
        directions, earlier = self._came.directions, self._keep * self._came.usage
        usage, recent, error, later = 0 * earlier, 0 * earlier, 0.0, 0 * directions
        draw = by_energy if model.scale_free else evenly
        for step, (batch, weight) in enumerate(draw(rows, count, model.batch, rng)):
            if not step:
                if self._renew and earlier.any():
                    directions, earlier = self._renewed(Parameters(directions, earlier), batch, rng)
                came = directions
            codes = model.encode(batch, Parameters(directions, earlier + recent))
            pull, used = (weight * sums for sums in model.pull(codes))
            recent = (recent + used) / 2 if step else used
            pull += (self._anchor * earlier[:size])[:, None] * (came - directions)
            move = Sums(pull, recent + self._damping * earlier).move()
            directions = model.settled(directions + OVERSHOOT * move, directions)
            usage += used / count
            error += weight * float(np.vdot(codes.residual, codes.residual)) / count
            if 2 * (step + 1) >= count:
                later += directions
            yield codes.flops
        if usage.any():
            if model.interchangeable:
                # A new one is credited for the visits that it missed, or it would go next.
                usage[earlier == 0] *= 1 + earlier.sum() / usage.sum()
            error += self._keep * self._came.error
            self.result = Cargo(model.settled(later, directions), earlier + usage, error)

    def _renewed(self, came: Parameters, batch: np.ndarray, rng: np.random.Generator) -> Parameters:
        """With the least needed directions replaced by residuals, drawn by their squared norms."""
        model = self._model
        if not model.interchangeable:
            return model.split(came, rng)
        codes, (directions, usage) = model.encode(batch, came), (array.copy() for array in came)
        squares = (codes.residual**2).sum(axis=1)
        most = min(model.size // RENEWED or 1, np.count_nonzero(squares > 1e-12))
        if len(out := needless(directions, usage)[:most]):
            drawn = rng.choice(len(batch), len(out), replace=False, p=squares / squares.sum())
            # As a row's only direction, its residual would lose to the one that left it.
            new = codes.residual if codes.width > 1 else codes.filled()
            directions[out], usage[out] = model.settled(new[drawn], directions[out]), 0
        return Parameters(directions, usage)


def learning_alone(
    model: Model, start: np.ndarray, rows: Rows, visits: int, steps: int, rng: np.random.Generator
) -> Iterator[Parameters]:
    """What one site has learned after each of a few visits."""
    first = from_rows(model, rows.sample(rng, model.size), start)
    cargo = Cargo(first, np.zeros(model.size + model.tallies), 0.0)
    for number in range(visits):
        visit = Visit(model, cargo, number / (visits - 1), remembered=5, renew=True)
        list(visit.steps(rows, steps, rng))
        cargo = visit.result
        yield Parameters(cargo.directions, cargo.usage)
