"""The one check on every finished model, whatever method learned it and whatever befell the run."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from algorithms.coding.atoms import unit
from algorithms.data.rows import Rows
from algorithms.data.samples import Samples
from algorithms.models.batches import BLOCK, usual_limit
from algorithms.models.model import Model
from algorithms.models.sums import Parameters
from algorithms.models.visit import learning_alone, share_an_offset
from netsim import Result, Setting

JUDGED = 5  # sites
ROWS = 1000  # on which they are tried
VISITS, BATCHES = 10, 6  # in which the rival learns
WORSE = 1.1  # times the rival's error
FEW = 10  # rows for each direction, above which none is looked for among the rows
COPY = 0.06  # the share of a row that a copy of it misses, at most
CAUSES = (
    "too few iterations, faults, lies, a coarse codec, or privacy's noise on too little data "
    "can cause that"
)
OFFSET = (
    "the samples share a large offset, on which most methods stall: take it off, as data.center "
    "does if it is the same in every column, or use the scheme relay or ship"
)
ONE_SCALE = "if the columns are in unlike units, bring them to one scale before learning"


def doubts(
    model: Model,
    finished: Sequence[Parameters],
    data: Samples,
    setting: Setting,
    fit: bool = True,
    of_a_class: bool = False,
) -> Iterator[str]:
    """Warnings about live sites' parameters. Without `fit`, they are not meant to fit the rows.

    The model `of_a_class` may fit loosely and still classify well, so `worse_classifier` judges it.
    """
    directions = np.array([own.directions for own in finished])
    if lost := int((~(np.isfinite(directions).all(axis=2) & directions.any(axis=2))).sum(1).max()):
        yield f"{lost:,} of the model's {directions.shape[1]:,} directions are zero or not finite"
    elif fit:
        distinct = {own.directions.tobytes(): own for own in finished[:JUDGED]}.values()
        judged = [own._replace(directions=unit(own.directions)) for own in distinct]
        if not (of_a_class and _sees_others(setting)):
            yield from _worse_than_a_rival(model, judged, data, setting)
        yield from _copies(model, judged[0], data, setting)
        yield from _never_seen(data, setting)
        yield from _wild_rows(data, setting)
        if not of_a_class:
            yield from _neglected(model, judged[0], data, setting)


def _worse_than_a_rival(
    model: Model, judged: list[Parameters], data: Samples, setting: Setting
) -> Iterator[str]:
    """The rival is what the largest site learns alone in a moment, tried on all sites' rows.

    A site does best alone on its own rows. So where the others' are out of sight, as at a real
    site, the rival is a model that has learned nothing.
    """
    rng, hosted = setting.rng("doubts"), setting.hosted
    largest, whole = _largest(data, setting), _sees_others(setting)
    unseen = [data.held_out_rows(index) for index in hosted]
    if not sum(map(len, unseen)):
        unseen += [data.rows(index) for index in hosted if not (whole and index == largest)]
    if len(tried := Rows.joined(unseen).sample(rng, ROWS)) < 2:
        return
    ours = np.mean([model.encode(tried, own).errors() for own in judged], axis=0)
    start = Parameters(model.start(rng, data.cut_shape), np.zeros(model.size + model.tallies))
    # Its first visit often settles the matter.
    visits = learning_alone(model, start.directions, data.rows(largest), VISITS, BATCHES, rng)
    for rival in islice(visits, 0, None, VISITS - 1) if whole else [start]:
        theirs = model.encode(tried, rival).errors()
        if _clearly_more(ours, (WORSE if whole else 1 / WORSE) * theirs, np.nansum(tried**2)):
            alone = f"worse than what site {setting.sites[largest]!r} learns alone"
            verdict = alone if whole else "no better than one that has learned nothing"
            figures = f"an error of {ours.mean():.3g} against {theirs.mean():.3g}"
            causes = CAUSES if whole else f"samples that are mostly noise, {CAUSES}"
            if share_an_offset(unit(np.nan_to_num(tried))):
                causes = f"{OFFSET}; besides that, {causes}"
            yield f"the model is {verdict}, with {figures}; {causes}"
            return


def worse_classifier(
    model: Model,
    finished: Sequence[Sequence[Parameters]],
    classes: Sequence[Samples],
    wrong: Callable[[Sequence[Parameters]], np.ndarray],
    setting: Setting,
) -> Iterator[str]:
    """The rival has for each class what the site with most of its rows learns alone in a moment.

    `wrong` says which of some held-out rows a model for each class gets wrong.
    """
    if not _sees_others(setting):
        return
    rng, rival = setting.rng("doubts"), []
    for data in classes:
        start, rows = model.start(rng, data.cut_shape), data.rows(_largest(data, setting))
        *_, last = learning_alone(model, start, rows, VISITS, BATCHES, rng)
        rival.append(last)
    ours, theirs = np.mean(list(map(wrong, finished)), axis=0), wrong(rival)
    if len(ours) and _clearly_more(ours, WORSE * theirs, len(ours)):
        figures = f"{ours.mean():.1%} of held-out samples wrong against {theirs.mean():.1%}"
        yield f"the model is worse than what single sites learn alone, with {figures}; {CAUSES}"


def worse_than_means(
    wrong: np.ndarray,
    tried: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[Samples],
    setting: Setting,
) -> Iterator[str]:
    """The rival gives each row that is `tried` to the class with the nearest mean."""
    rng, distances = setting.rng("means"), np.full((len(classes), len(tried)), np.inf)
    for own, data in zip(distances, classes, strict=True):
        if len(rows := _all_rows(data, setting).sample(rng, ROWS)):
            own[:] = np.nansum((tried - np.ma.masked_invalid(rows).mean(0).filled(0)) ** 2, axis=1)
    theirs = distances.argmin(axis=0) != labels
    if len(wrong) and _clearly_more(wrong, WORSE * theirs, len(wrong)):
        yield (
            f"the model gets {wrong.mean():.1%} of samples wrong, and the nearest class mean only "
            f"{theirs.mean():.1%}; it tells classes apart by the shape of their rows, and not by "
            "their size or sign"
        )


def _all_rows(data: Samples, setting: Setting) -> Rows:
    return Rows.joined([data.rows(index) for index in setting.hosted])


def _largest(data: Samples, setting: Setting) -> int:
    return max(setting.hosted, key=lambda index: len(data.rows(index)))


def _sees_others(setting: Setting) -> bool:
    return 1 < len(setting.hosted) == len(setting.sites)


def _clearly_more(ours: np.ndarray, theirs: np.ndarray, energy: float) -> bool:
    """By more than chance in the choice of rows, or rounding, would explain."""
    excess = (ours - theirs) / (energy or 1)
    return excess.sum() > 2 * excess.std() * np.sqrt(len(excess)) + 1e-7


def _copies(model: Model, parameters: Parameters, data: Samples, setting: Setting) -> Iterator[str]:
    """With few rows, a direction may serve a single one, and then shows it to whoever has it.

    It is then far nearer to that row than to any other, which among short rows may be chance.
    """
    rows = _all_rows(data, setting)
    if not (1 < len(rows) <= FEW * model.size and data.dim >= 8):
        return
    cosines = np.hstack([parameters.directions @ unit(np.nan_to_num(b)).T for b in rows.batches()])
    nearest, second = np.partition(1 - cosines**2, 1, axis=1)[:, :2].T
    copies = int((nearest + 1e-12 < np.minimum(COPY, second / 5)).sum())
    scarce = len(rows) < 2 * model.size and len(setting.hosted) == len(setting.sites)
    if scarce or copies > max(1, 0.1 * model.size):
        yield (
            f"{len(rows):,} rows are too few for a model of {model.size:,} directions, which copy "
            "single rows and give them away; bring more rows, or learn a smaller model"
        )


def _never_seen(data: Samples, setting: Setting) -> Iterator[str]:
    if data.missing and len(setting.hosted) == len(setting.sites):
        unseen = np.ones(data.dim, bool)
        for batch in _all_rows(data, setting).batches():
            if not (unseen := unseen & np.isnan(batch).all(axis=0)).any():
                return
        yield f"no row has a value at place {unseen.argmax() + 1}, so the model is arbitrary there"


def _wild_rows(data: Samples, setting: Setting) -> Iterator[str]:
    rows = _all_rows(data, setting)
    energies = np.nansum(rows[:: 1 + len(rows) * data.dim // BLOCK] ** 2, axis=1)
    wild = energies > usual_limit(energies)
    if (share := energies[wild].sum() / (energies.sum() or 1)) > 0.5:
        yield (
            f"{wild.sum():,} of {len(wild):,} rows hold {share:.0%} of the energy, and weigh on "
            "the model and its error; remove any glitches, and empty the cells where a number "
            "such as -9999 marks a gap"
        )


def _neglected(
    model: Model, parameters: Parameters, data: Samples, setting: Setting
) -> Iterator[str]:
    """Small columns, or leads of one window, count for little in the error. So do blank ones."""
    rows, cut = _all_rows(data, setting), data.preparation
    width = data.dim // (cut.window or 1)
    if data.image_shape or cut.patch or cut.normalize or width < 2 or len(rows) < FEW:
        return
    some = rows.stored(slice(None, None, 1 + len(rows) // ROWS))
    values = np.ma.masked_invalid(rows.preparation.scaled(some).reshape(-1, width))
    residual = model.encode(rows.preparation.prepare(some), parameters).residual
    sizes, blank = (values**2).mean(axis=0), (values == 0).mean(axis=0) > 0.5
    worse = (residual**2).reshape(-1, width).mean(axis=0) > values.var(axis=0)
    if (neglected := (worse & ~blank & (sizes < sizes.max() / 1000)).filled(False)).any():
        yield (
            f"the model fits {neglected.sum():,} of the {width:,} columns worse than their means "
            f"would, such as column {neglected.argmax() + 1}; {ONE_SCALE}"
        )


def of_the_model(result: Result) -> list[str]:
    """What whoever puts a run's model to use should hear of it."""
    ended = [f"its status is {result.status}"] * (result.status not in ("completed", "budget"))
    return ended + [
        said for said in result.warnings if re.match("(for class .*, )?the model ", said)
    ]
