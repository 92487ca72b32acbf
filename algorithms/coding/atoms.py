"""Measures of dictionaries that need no data. Rows are atoms of unit length."""

from __future__ import annotations

import numpy as np

from algorithms.coding import compiled
from algorithms.coding.codes import as_rows

MATCH = 0.99
NEEDLESS = 0.45  # of the median need


def unit(atoms: np.ndarray) -> np.ndarray:
    """Rows at unit length. A zero row stays zero, and no scale overflows."""
    peaks = np.abs(atoms).max(axis=-1, keepdims=True, initial=0)
    scaled = atoms / np.where(peaks > 0, peaks, 1)
    return scaled / np.maximum(np.linalg.norm(scaled, axis=-1, keepdims=True), 1)


def quick_unit(atoms: np.ndarray) -> np.ndarray:
    """As `unit`, for a matrix. It loads the compiled code, and so is for inner loops."""
    compiled().unit(as_rows(atoms), found := np.empty(atoms.shape))
    return found


def usable_or(atoms: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """A copy, with `fallback`'s row in place of one that is zero or not finite."""
    if atoms.shape != fallback.shape:
        raise ValueError(f"directions of shape {atoms.shape} can't follow {fallback.shape}")
    compiled().usable_or(as_rows(atoms), as_rows(fallback), found := np.empty(atoms.shape))
    return found


def unit_or(atoms: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """Rows at unit length, with `fallback`'s row in place of a zero one."""
    return np.where(atoms.any(axis=-1, keepdims=True), unit(atoms), fallback)


def recovery(atoms: np.ndarray, truth: np.ndarray) -> float:
    """The share of true atoms that some atom matches at |cos| > 0.99."""
    return float((np.abs(truth @ atoms.T).max(axis=1) > MATCH).mean())


def disagreement(dictionaries: list[np.ndarray]) -> float:
    """The largest distance of a dictionary from their mean, relative to the mean's norm."""
    mean = np.mean(dictionaries, axis=0)
    furthest = max(float(np.linalg.norm(atoms - mean)) for atoms in dictionaries)
    return furthest / (float(np.linalg.norm(mean)) or 1)


def central(dictionaries: np.ndarray) -> np.ndarray:
    """The one nearest to their mean. The mean itself would blur atoms on which they disagree."""
    return dictionaries[((dictionaries - dictionaries.mean(axis=0)) ** 2).sum(axis=(1, 2)).argmin()]


def turn(before: np.ndarray, after: np.ndarray, /) -> float:
    """The sine of the largest angle between matching rows: the norm in (27)."""
    return float(_sines(before, after).max())


def needless(atoms: np.ndarray, usage: np.ndarray) -> np.ndarray:
    """The atoms whose loss would cost least, the most needless first.

    An atom's need is its usage times the part of it that a more used atom could not stand in for.
    So of two twins, only one goes.
    """
    order = (-usage).argsort(kind="stable")
    need = usage[order] * (1 - compiled().likeness(as_rows(atoms[order])))
    rising = need.argsort(kind="stable")
    need, middle = need[rising], len(need) // 2
    median = (need[middle] + need[~middle]) / 2
    return order[rising[need <= NEEDLESS * median]]


def distance(atoms: np.ndarray, others: np.ndarray, /) -> float:
    """The mean sine of the angles between rows, once they are paired off as well as they can be."""
    partners = (cosines := np.abs(atoms @ others.T)).argmax(axis=1)
    if len(set(partners.tolist())) < len(partners):
        from scipy.optimize import linear_sum_assignment  # which takes half a second

        _, partners = linear_sum_assignment(cosines, maximize=True)
    return float(_sines(atoms, others[partners]).mean())


def _sines(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    along = np.sum(before * after, axis=-1, keepdims=True)
    return np.linalg.norm(after - along * before, axis=-1)
