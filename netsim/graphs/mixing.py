"""How fast repeated averaging with a topology's weights reaches the mean."""

from __future__ import annotations

import bisect
import math

import numpy as np

Places = tuple[np.ndarray, np.ndarray]
EXACT_UP_TO = 2000  # sites; a dense eigendecomposition is quadratic in memory


class Mixing:
    """The spectrum of the weight matrix W, without the eigenvalue 1 of the mean.

    `time` is the mixing time (26), the fewest rounds after which every row of W^t is within 1/2 of
    uniform; None if there is none. Where `exact` is false it is the bound that `radius` gives.
    """

    def __init__(self, own: np.ndarray, weight: np.ndarray, places: Places) -> None:
        """W has `own` on its diagonal, and `weight` at the rows and columns in `places`."""
        self.exact = len(own) <= EXACT_UP_TO
        if self.exact:
            deviation = np.diag(own) - 1 / len(own)
            deviation[places] += weight
            values, vectors = np.linalg.eigh(deviation)
            self.lowest, self.highest = float(values[0]), float(values[-1])
        else:
            self.lowest, self.highest = _extremes(own, weight, places)
        self.radius = max(-self.lowest, self.highest)
        self.gap = 1 - self.radius if self.radius < 1 - 1e-12 else 0.0
        self.time = self.rounds_for(0.5)
        if self.exact:
            shares = vectors**2  # |row i of W^t - 1/N|^2 = sum_k shares[i, k] values[k]^(2t)
            rounds = range(1, (self.time or 2**30) + 1)
            first = bisect.bisect_left(
                rounds, True, key=lambda t: (shares @ values ** (2 * t)).max() <= 0.25 + 1e-12
            )
            self.time = rounds[first] if first < len(rounds) else None

    @classmethod
    def of_equals(cls, eigenvalue: float, sites: int) -> Mixing:
        """Where all sites give each other one weight, so that there is one such eigenvalue."""
        pair = np.array([0, 1]), np.array([1, 0])
        shared = (1 - eigenvalue * (sites > 1)) / 2
        return cls(np.full(2, 1 - shared), np.full(2, shared), pair)

    def rounds_for(self, factor: float) -> int | None:
        """Rounds that shrink any disagreement to `factor` of itself; None if none do."""
        if not self.gap:
            return None
        return 1 if self.radius <= factor else math.ceil(math.log(factor) / math.log(self.radius))


def _extremes(own: np.ndarray, weight: np.ndarray, places: Places) -> tuple[float, float]:
    from scipy.sparse import csr_array, diags_array
    from scipy.sparse.linalg import ArpackNoConvergence, eigsh

    weights = csr_array((weight, places), shape=(len(own),) * 2) + diags_array(own)
    start = np.random.default_rng(0).normal(size=len(own))

    def outermost(count: int, side: int) -> float:
        options = {"k": count, "v0": start, "return_eigenvectors": False}
        try:
            found = eigsh(side * weights, which="LA", tol=1e-7, maxiter=200, **options)
        except ArpackNoConvergence:
            # Lanczos is slow on thin graphs such as rings, and those factorize without fill.
            found = eigsh((side * weights).tocsc(), sigma=1 + 1e-9, **options)
        return side * float(found.min())

    return outermost(1, -1), outermost(2, 1)
