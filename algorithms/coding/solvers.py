"""Compiled ORMP and lasso, in which NaN is a missing entry. Import this where it is used.

Both work on correlations alone. `left` comes in as `samples @ columns`, where `columns` is the
dictionary transposed, and is used up. A sample with gaps is coded on its known entries, and its
tolerance or penalty shrinks with their share. With `center` those entries come with a mean of
zero, and the atoms' mean over them is taken off too.
"""

from __future__ import annotations

import numpy as np

from algorithms.coding.kernels import FAST, MAGNITUDE
from netsim import kernel

IN_SPAN = 1e-9  # a unit atom with less squared length than this to offer is of no use
SETTLED = 1e-9  # the lasso ends when no step moves the fit by this share of the sample's length
SWEEPS = 20_000


@kernel(fastmath=FAST, error_model="numpy")
def ormp(
    samples: np.ndarray,
    left: np.ndarray,
    columns: np.ndarray,
    gram: np.ndarray,
    center: bool,
    sparsity: int,
    tolerance: float,
    penalty: float,
    barred: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's atoms, padded with -1, and their coefficients.

    `basis` is as in `kernels.omp`. `room` is each atom's squared length outside the span of those
    chosen, so that taking it would lower the squared residual by `left**2 / room`.

    `barred` is empty, or else marks atoms for each sample. Those are then passed over, and so are
    any that would enter with a negative coefficient. Only such codes can have a `penalty`: an l1
    weight, as a share of the sample's length.
    """
    count, (dim, size) = len(samples), columns.shape
    chosen, coefficients = np.full((count, sparsity), -1, np.int32), np.zeros((count, sparsity))
    basis, along, work = np.empty((sparsity, size)), np.empty(sparsity), np.empty_like(columns)
    lengths, room, gain = _diagonal(gram), np.empty(size), np.empty(size)
    bits, mask = gain.view(np.int64), 1
    while mask < size:
        mask = 2 * mask + 1
    lowest = 0.0 if len(barred) else -np.inf
    for s in range(count):
        known, energy = _restrict(samples[s], columns, lengths, center, work, left[s], room)
        for k in range(size if len(barred) else 0):
            room[k] *= not barred[s, k]
            left[s, k] -= penalty * np.sqrt(energy * known / dim)
        used, floor, enough = 0, 1e-20 * energy, tolerance * known / dim
        # With more atoms than half its known entries, a fit says little about the missing ones.
        for t in range(sparsity if known == dim else min(sparsity, max(1, known // 2))):
            for k in range(size):
                useful = (room[k] > IN_SPAN) & (left[s, k] > lowest)
                gain[k] = left[s, k] ** 2 / room[k] if useful else 0.0
            top = 0
            for k in range(size):
                top = max(top, (bits[k] & (MAGNITUDE - mask)) | (mask - k))
            j = mask - (top & mask)
            if energy <= enough or gain[j] <= floor:
                break
            inverse = 1 / np.sqrt(room[j])
            step = along[t] = left[s, j] * inverse
            chosen[s, t], used, energy = j, t + 1, energy - step**2
            coefficients[s, t] = inverse  # until the back substitution
            if used < sparsity:
                _overlaps(j, gram, work, known, basis[t])
                for u in range(t):
                    overlap = basis[u, j]
                    for k in range(size):
                        basis[t, k] -= overlap * basis[u, k]
                for k in range(size):
                    basis[t, k] *= inverse
                    left[s, k] -= step * basis[t, k]
                    room[k] -= basis[t, k] ** 2
                room[j] = 0
        for t in range(used - 1, -1, -1):
            value = along[t]
            for u in range(t + 1, used):
                value -= basis[t, chosen[s, u]] * coefficients[s, u]
            coefficients[s, t] *= value
    return chosen, coefficients


@kernel(fastmath=FAST)
def lasso(
    samples: np.ndarray,
    left: np.ndarray,
    columns: np.ndarray,
    gram: np.ndarray,
    center: bool,
    penalty: float,
    lowest: float,
) -> np.ndarray:
    """Dense codes, by coordinate descent. The l1 weight is `penalty` times a sample's length.

    No coefficient is below `lowest`.
    """
    dim, size = columns.shape
    codes, work, overlaps = np.zeros_like(left), np.empty_like(columns), np.empty_like(gram)
    lengths, room = _diagonal(gram), np.empty(size)
    for s in range(len(samples)):
        known, energy = _restrict(samples[s], columns, lengths, center, work, left[s], room)
        weight, met = penalty * np.sqrt(energy * known / dim), np.zeros(size, np.bool_)
        for _ in range(SWEEPS):
            moved = 0.0
            for j in range(size):
                pull = left[s, j] + room[j] * codes[s, j]
                if (abs(pull) <= weight and not codes[s, j]) or room[j] <= IN_SPAN:
                    continue
                best = max((pull - min(max(pull, -weight), weight)) / room[j], lowest)
                step, codes[s, j] = best - codes[s, j], best
                if not met[j]:
                    met[j] = True
                    _overlaps(j, gram, work, known, overlaps[j])
                for k in range(size):
                    left[s, k] -= step * overlaps[j, k]
                moved = max(moved, step**2 * room[j])
            if moved <= SETTLED**2 * energy:
                break
    return codes


@kernel(fastmath=FAST)
def _restrict(
    sample: np.ndarray,
    columns: np.ndarray,
    lengths: np.ndarray,
    center: bool,
    work: np.ndarray,
    left: np.ndarray,
    room: np.ndarray,
) -> tuple[int, float]:
    """The number and energy of the known entries. Sets `room` to the atoms' squared lengths there.

    If there are gaps, it also puts those entries' columns in `work`, and corrects `left`.
    """
    energy = 0.0
    for n in range(len(sample)):
        energy += sample[n] ** 2
    if not np.isnan(energy):
        for k in range(len(room)):
            room[k] = lengths[k]
        return len(sample), energy
    places = [n for n in range(len(sample)) if not np.isnan(sample[n])]
    means = np.zeros(len(room))
    if center:
        for n in places:
            for k in range(len(room)):
                means[k] += columns[n, k] * (1 / len(places))
    left[:] = room[:] = energy = 0.0
    for row, n in enumerate(places):
        value = sample[n]
        energy += value**2
        for k in range(len(room)):
            work[row, k] = entry = columns[n, k] - means[k]
            left[k] += value * entry
            room[k] += entry**2
    return len(places), energy


@kernel(fastmath=FAST)
def _overlaps(j: int, gram: np.ndarray, work: np.ndarray, known: int, out: np.ndarray) -> None:
    """Every atom's correlation with atom j, on the known entries."""
    if known == len(work):
        for k in range(len(out)):
            out[k] = gram[j, k]
        return
    out[:] = 0
    for row in range(known):
        entry = work[row, j]
        for k in range(len(out)):
            out[k] += entry * work[row, k]


@kernel
def _diagonal(gram: np.ndarray) -> np.ndarray:
    return np.array([gram[k, k] for k in range(len(gram))])  # np.diag is slow to compile
