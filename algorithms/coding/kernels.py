"""Compiled inner loops. Reach them through `coding.compiled`.

Every first run waits for these to compile, so they keep to plain loops. numba takes seconds over
one `a[:] = b`, and a good part of one over each numpy function.
"""

from __future__ import annotations

import numpy as np

from algorithms.coding import POWER_STEPS
from netsim import kernel

# This lets sums vectorize, and keeps NaN and infinity as they are. A loop that sums must not also
# store: it would be vectorized or not by where its arrays lie, and round differently between runs.
FAST = {"reassoc", "contract"}
BLOCK = 2**15  # correlations computed at once, to stay in cache
MAGNITUDE = 2**63 - 1
SMALL = 4000  # entries of a matrix, below which a few products beat a call to LAPACK
brief = kernel(fastmath=FAST, nogil=False)  # letting go of the GIL would take as long as the work
# For one that makes no array. Counting references to its arguments would also take that long.
in_place = kernel(fastmath=FAST, nogil=False, _nrt=False)


@kernel(fastmath=FAST)
def omp(
    samples: np.ndarray, atoms: np.ndarray, sparsity: int, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Batch OMP: each sample's atoms, padded with -1, and their coefficients.

    It works on correlations alone. Row t of `basis` holds every atom's correlation with the t-th
    chosen atom after orthogonalization, so its chosen columns are the Cholesky factor.
    """
    count, size = len(samples), len(atoms)
    chosen, coefficients = np.empty((count, sparsity), np.int32), np.empty((count, sparsity))
    chosen[:], coefficients[:] = -1, 0
    gram, transposed = np.empty((size, size)), np.empty((atoms.shape[1], size))
    for k in range(size):
        for n in range(len(transposed)):
            transposed[n, k] = atoms[k, n]
    np.dot(atoms, transposed, gram)
    basis, along = np.empty((sparsity, size)), np.empty(sparsity)
    # The largest correlation is found as the largest integer: a float's bits without the sign
    # sort like its magnitude, and its last few can carry the atom's number.
    mask = 1
    while mask < size:
        mask = 2 * mask + 1
    rows = max(64, BLOCK // size)
    for first in range(0, count, rows):
        block = samples[first : first + rows]
        left = np.dot(block, transposed, np.empty((len(block), size)))
        bits = left.view(np.int64)
        for row in range(len(left)):
            s, used, floor, energy = first + row, 0, 0.0, np.inf
            if tolerance:
                energy = _dot(samples[s], samples[s])
            for t in range(sparsity):
                top = 0
                for k in range(size):
                    top = max(top, (bits[row, k] & (MAGNITUDE - mask)) | (mask - k))
                j = mask - (top & mask)
                height = gram[j, j]
                for u in range(t):
                    height -= basis[u, j] ** 2
                # Stop if nothing is left to explain, or the best atom is in the span of the rest.
                if abs(left[row, j]) <= floor or height <= 1e-12 or energy <= tolerance:
                    break
                floor = floor or 1e-12 * abs(left[row, j])
                inverse = 1 / np.sqrt(height)
                step = along[t] = left[row, j] * inverse
                chosen[s, t], used, energy = j, t + 1, energy - step**2
                if used < sparsity:
                    for k in range(size):
                        basis[t, k] = gram[j, k] * inverse
                    for u in range(t):
                        overlap = basis[u, j] * inverse
                        for k in range(size):
                            basis[t, k] -= overlap * basis[u, k]
                    for k in range(size):
                        left[row, k] -= step * basis[t, k]
                coefficients[s, t] = inverse  # until the back substitution
            for t in range(used - 1, -1, -1):
                value = along[t]
                for u in range(t + 1, used):
                    value -= basis[t, chosen[s, u]] * coefficients[s, u]
                coefficients[s, t] *= value
    return chosen, coefficients


@kernel(fastmath=FAST)
def residuals(
    samples: np.ndarray, atoms: np.ndarray, chosen: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    left: np.ndarray = np.empty(samples.shape)
    for s in range(len(left)):
        for n in range(left.shape[1]):
            left[s, n] = samples[s, n]
        for t in range(chosen.shape[1]):
            k, weight = chosen[s, t], coefficients[s, t]
            if k >= 0:
                for n in range(left.shape[1]):
                    left[s, n] -= weight * atoms[k, n]
    return left


@kernel
def by_atom(
    chosen: np.ndarray, coefficients: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Codes regrouped so that atom k has `users[starts[k]:starts[k + 1]]`, with their weights."""
    starts, places = np.empty(size + 1, np.int64), np.empty(size, np.int64)
    starts[:] = 0
    for atom in chosen.flat:
        starts[atom + 1] += atom >= 0
    for k in range(size):
        places[k] = starts[k]
        starts[k + 1] += starts[k]
    users, weights = np.empty(starts[-1], np.int64), np.empty(starts[-1])
    for s in range(len(chosen)):
        for t in range(chosen.shape[1]):
            k = chosen[s, t]
            if k >= 0:
                users[places[k]], weights[places[k]] = s, coefficients[s, t]
                places[k] += 1
    return starts, users, weights


@in_place
def add_back(
    left: np.ndarray,
    starts: np.ndarray,
    users: np.ndarray,
    weights: np.ndarray,
    atoms: np.ndarray,
    k: int,
    error: np.ndarray,
) -> None:
    for row in range(len(error)):
        s, weight = users[starts[k] + row], weights[starts[k] + row]
        for n in range(error.shape[1]):
            error[row, n] = left[s, n] + weight * atoms[k, n]


@in_place
def take_out(
    left: np.ndarray,
    starts: np.ndarray,
    users: np.ndarray,
    weights: np.ndarray,
    atoms: np.ndarray,
    k: int,
    error: np.ndarray,
) -> None:
    for row in range(starts[k + 1] - starts[k]):
        s, weight = users[starts[k] + row], 0.0
        for n in range(left.shape[1]):
            weight += error[row, n] * atoms[k, n]
        weights[starts[k] + row] = weight
        for n in range(left.shape[1]):
            left[s, n] = error[row, n] - weight * atoms[k, n]


@kernel(fastmath=FAST)
def pull(
    left: np.ndarray, starts: np.ndarray, users: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    size = len(starts) - 1
    pulls, usage = np.zeros((size, left.shape[1])), np.zeros(size)
    for k in range(size):
        for place in range(starts[k], starts[k + 1]):
            s, weight = users[place], weights[place]
            usage[k] += weight**2
            for n in range(left.shape[1]):
                pulls[k, n] += weight * left[s, n]
    return pulls, usage


@kernel(fastmath=FAST)
def normalise(z: np.ndarray, unit: np.ndarray) -> None:
    """Set `unit` to z at unit length, or to zero."""
    squares = _dot(z, z)
    if not 1e-200 < squares < 1e200:  # dividing by its peak brings them in range
        peak = 0.0
        for value in z:
            peak = max(peak, abs(value))
        for n in range(len(z)):
            unit[n] = z[n] / (peak or 1)
        squares = _dot(unit, unit)
        z = unit
    scale = 1 / np.sqrt(squares or 1)
    for n in range(len(z)):
        unit[n] = z[n] * scale


@in_place
def unit(rows: np.ndarray, found: np.ndarray) -> None:
    for k in range(len(rows)):
        normalise(rows[k], found[k])


@in_place
def usable_or(rows: np.ndarray, otherwise: np.ndarray, found: np.ndarray) -> None:
    for k in range(len(rows)):
        finite, zero = True, True
        for n in range(rows.shape[1]):
            finite &= abs(rows[k, n]) < np.inf
            zero &= rows[k, n] == 0
        source = rows if finite and not zero else otherwise
        for n in range(rows.shape[1]):
            found[k, n] = source[k, n]


@brief
def power_step(error: np.ndarray, z: np.ndarray, product: np.ndarray) -> None:
    """Set `product` to M q, for M = error.T @ error and q the direction of z."""
    q = np.empty(len(z))
    normalise(z, q)
    product[:] = 0
    # Four samples at a time: rows are short, so the cost of a loop is mostly in starting it.
    last = len(error) - len(error) % 4
    for row in range(0, last, 4):
        a = b = c = d = 0.0
        for n in range(len(q)):
            a += error[row, n] * q[n]
            b += error[row + 1, n] * q[n]
            c += error[row + 2, n] * q[n]
            d += error[row + 3, n] * q[n]
        for n in range(len(q)):
            pair = a * error[row, n] + b * error[row + 1, n]
            product[n] += pair + c * error[row + 2, n] + d * error[row + 3, n]
    for row in range(last, len(error)):
        a = 0.0
        for n in range(len(q)):
            a += error[row, n] * q[n]
        for n in range(len(q)):
            product[n] += a * error[row, n]


@brief
def power_steps(errors: np.ndarray, starts: np.ndarray, z: np.ndarray, product: np.ndarray) -> None:
    """A `power_step` for each row of z, on its own stretch of the errors."""
    for i in range(len(z)):
        power_step(errors[starts[i] : starts[i + 1]], z[i], product[i])


@brief
def converge(error: np.ndarray, q: np.ndarray) -> bool:
    """Power iterations on q, in place; whether it settled, to rounding, on a direction."""
    z = np.empty(len(q))
    for _ in range(60):
        power_step(error, q, z)
        normalise(z, z)
        moved = 0.0
        for n in range(len(q)):
            moved += (z[n] - q[n]) ** 2
        for n in range(len(q)):
            q[n] = z[n]
        if moved < 1e-24:
            return _dot(q, q) > 0
    return False


@kernel(fastmath=FAST)
def sweep(
    left: np.ndarray,
    starts: np.ndarray,
    users: np.ndarray,
    weights: np.ndarray,
    atoms: np.ndarray,
    first: int,
    reference: np.ndarray,
) -> int:
    """See `Codes.sweep`."""
    q = np.empty(atoms.shape[1])
    for k in range(first, len(atoms)):
        count = starts[k + 1] - starts[k]
        if count * len(q) >= SMALL:
            return k
        error = np.empty((count, len(q)))
        add_back(left, starts, users, weights, atoms, k, error)
        for n in range(len(q)):
            q[n] = atoms[k, n]
        if count and not converge(error, q):
            return k
        oriented(q, q, reference, atoms[k])
        take_out(left, starts, users, weights, atoms, k, error)
    return len(atoms)


@kernel(fastmath=FAST)
def helpers(
    atoms: np.ndarray, left: np.ndarray, starts: np.ndarray, users: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """See `Codes.helpers`."""
    size, dim = atoms.shape
    gains, found, line = np.zeros(size), np.zeros((size, dim)), np.empty(dim)
    for k in range(size):
        atom, longest = atoms[k], 0.0
        weighted = np.empty((starts[k + 1] - starts[k], dim))
        add_back(left, starts, users, weights, atoms, k, weighted)
        for row in range(len(weighted)):
            coefficient = _dot(weighted[row], atom)
            for n in range(dim):
                weighted[row, n] = coefficient * (weighted[row, n] - coefficient * atom[n])
            square = _dot(weighted[row], weighted[row])
            if square > longest:
                longest = square
                normalise(weighted[row], line)
        if longest:
            for _ in range(POWER_STEPS):
                power_step(weighted, line, line)
            normalise(line, line)
            for row in range(len(weighted)):
                gains[k] += _dot(weighted[row], line) ** 2
            for n in range(dim):
                line[n] += atom[n]
            normalise(line, found[k])
    return gains, found


@kernel(fastmath=FAST)
def likeness(atoms: np.ndarray) -> np.ndarray:
    """Each atom's largest squared product with one before it."""
    gram, most = np.dot(atoms, atoms.T), np.zeros(len(atoms))
    for k in range(len(atoms)):
        for j in range(k):
            most[k] = max(most[k], gram[k, j] ** 2)
    return most


@in_place
def oriented(z: np.ndarray, otherwise: np.ndarray, reference: np.ndarray, q: np.ndarray) -> None:
    """Set q to the direction of z, or of `otherwise` if z is zero, on the side of `reference`."""
    normalise(z, q)
    if _dot(q, q) == 0:
        normalise(otherwise, q)
    if not _dot(q, reference) >= 0:
        for n in range(len(q)):
            q[n] = -q[n]


@kernel(fastmath=FAST)
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for n in range(len(a)):
        total += a[n] * b[n]
    return total
