"""Denoising and inpainting. A picture or a signal is the average of its overlapping cuts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from algorithms.coding.atoms import unit
from algorithms.coding.coders import Coder, Pursuit
from algorithms.data.cuts import Cuts
from algorithms.models.subspaces import Likeliest
from algorithms.use.grouping import refined
from algorithms.use.trained import Coding, Trained

TRIAL_ROWS = 2000  # from which the noise is estimated
SMOOTHER = 2  # real noise may be smoother than white noise by this factor
MEDIAN_STEP = 0.954  # between two draws from the standard normal distribution
FOR_HOLES = Coding(coder="lasso", penalty=0.05)


@dataclass
class Restorer:
    """Chooses the coder for each repair. `cuts` are those of one plane, or else plain rows.

    NaN is a missing value. With `center`, each cut's level is left free.
    """

    trained: Trained
    coding: Coding
    center: bool

    def __post_init__(self) -> None:
        self._used = self._coder(self.coding)

    def __str__(self) -> str:
        """The coder of the latest repair."""
        return str(self._used)

    @property
    def heeds_noise(self) -> bool:
        """Whether the user's `coding` leaves it to the noise how closely a cut is fitted."""
        coding = self.coding
        return coding.coder != "lasso" and coding.max_error is coding.sparsity is None

    def noise(self, cuts: np.ndarray | Cuts) -> float:
        """What a model misses of an input that it does not suit would pass for noise."""
        found = estimate_noise(cuts, self._coder(self.coding))
        most = _roughness(cuts) if isinstance(cuts, Cuts) else np.inf
        return most if found > SMOOTHER * most else found

    def denoise(self, cuts: np.ndarray | Cuts, noise: float | None) -> np.ndarray:
        """The whole with less noise, and with its gaps filled."""
        self._used = self._coder(self.coding, noise if self.heeds_noise else None)
        if not isinstance(cuts, Cuts):
            return self._used.reconstruct(cuts)
        if noise and isinstance(self._used, Likeliest):
            first = denoise(replace(cuts, whole=self.fill(cuts)), self._used)
            return refined(cuts, first, noise, self.center)
        denoised = replace(cuts, whole=denoise(cuts, self._used))
        return inpaint(denoised, self._for_holes())  # any that are wider than a cut

    def fill(self, cuts: np.ndarray | Cuts) -> np.ndarray:
        """The whole with its gaps filled, and all else as it was."""
        holes = in_stretches(np.isnan(cuts.whole if isinstance(cuts, Cuts) else cuts.T))
        coder = self._used
        if isinstance(coder, Likeliest):  # a rough filling misses what a hole hides
            coder = replace(coder, noise=0, tries=None if holes else coder.tries)
        elif holes and isinstance(cuts, Cuts) and self.coding == Coding():
            coder = self._used = self._for_holes()
        if not isinstance(cuts, Cuts):
            return np.where(np.isnan(cuts), coder.reconstruct(cuts), cuts)
        return inpaint(cuts, coder, holes and isinstance(coder, Likeliest))

    def _coder(self, coding: Coding, noise: float | None = None) -> Coder:
        if self._pursues:
            coding = coding.model_copy(update={"coder": coding.coder or "ormp"})
        return self.trained.coder(coding, self.center, noise)

    def _for_holes(self) -> Coder:
        """The lasso would shrink a cut's level with the rest, so that is always left free."""
        if not self._pursues:
            return self._coder(Coding())
        lasso = self._coder(FOR_HOLES)
        atoms = unit(lasso.atoms - lasso.atoms.mean(axis=1, keepdims=True))
        return lasso if self.center else replace(lasso, atoms=atoms, center=True)

    @property
    def _pursues(self) -> bool:
        return isinstance(self.trained.model.coder(self.trained.parameters), Pursuit)


def estimate_noise(rows: np.ndarray | Cuts, coder: Coder) -> float:
    """The deviation of white noise that leaves as much residual as these rows have.

    Codes absorb some of the noise, so that is found by trial: add noise to the rows' fits, and
    code them again. What the dictionary can't explain counts as noise, so the better-explained
    rows decide.
    """
    rng = np.random.default_rng(0)
    some = rows[np.sort(rng.choice(len(rows), min(len(rows), TRIAL_ROWS), replace=False))]
    errors = coder.errors(some)
    some, errors = some[errors > 0], errors[errors > 0]  # a blank border says nothing
    if not len(some):
        return 0.0
    fits, white = coder.reconstruct(some), rng.normal(size=some.shape) + 0 * some
    found = np.quantile(errors, 0.25)
    noise = np.sqrt(found / some.shape[1])
    for _ in range(3):
        noise *= np.sqrt(found / (np.quantile(coder.errors(fits + noise * white), 0.25) or found))
    return float(noise)


def _roughness(cuts: Cuts) -> float:
    """The deviation of the white noise that alone would make neighbouring values differ as much.

    Of channels that share a cut, the roughest counts.
    """
    whole = cuts.whole
    steps = np.abs(np.diff(whole, axis=int(np.argmax(whole.shape))))
    together = whole.ndim > 1 and cuts.size[-1] == whole.shape[-1] == steps.shape[-1]
    moving = (own[own > 0] for own in (np.moveaxis(steps, -1, 0) if together else [steps]))
    return max((float(np.median(own)) for own in moving if len(own)), default=0) / MEDIAN_STEP


def denoise(cuts: Cuts, coder: Coder) -> np.ndarray:
    """The whole as its cuts' codes give it back, with any gaps filled."""
    if not np.isnan(cuts.whole).any():
        return cuts.join(map(coder.reconstruct, cuts.batches()))
    return _blend(cuts, coder, _trust)


def inpaint(cuts: Cuts, coder: Coder, gradually: bool = False) -> np.ndarray:
    """The whole with its NaNs filled. A hole wider than a cut is filled from its rim inwards.

    That goes `gradually` by half a cut at a time, in which subspaces carry edges on better.
    """
    while (missing := np.isnan(cuts.whole)).any():
        least = max(_in_filling(rows).max() for rows in cuts.batches()) / 4 if gradually else 0
        fitted = _blend(cuts, coder, partial(_in_filling, least=least))
        if np.isnan(fitted[missing]).all():
            break  # all of a slice is missing
        cuts = replace(cuts, whole=np.where(missing, fitted, cuts.whole))
    return cuts.whole


def in_stretches(missing: np.ndarray) -> bool:
    """Whether gaps run on, as holes do, and are not scattered. A pursuit overshoots in a hole."""
    follows = missing[1:][missing[:-1]]
    return bool(follows.size and follows.mean() > (1 + missing.mean()) / 2)


def _trust(rows: np.ndarray) -> np.ndarray:
    """The weight of each cut's fit: less, the less of it is known."""
    return (~np.isnan(rows)).mean(axis=1) ** 2


def _in_filling(rows: np.ndarray, least: float = 0) -> np.ndarray:
    """The same, but zero for a cut that has no gap or is trusted less than `least`."""
    trust = _trust(rows)
    return np.where((least <= trust) & (trust < 1), trust, 0)


def _blend(cuts: Cuts, coder: Coder, weigh: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """A weighted average of the cuts' fits; NaN where no cut has weight."""

    def fitted(rows: np.ndarray) -> np.ndarray:
        fits, used = np.zeros_like(rows), weigh(rows) > 0
        fits[used] = coder.reconstruct(rows[used])
        return fits

    weights = np.concatenate([weigh(rows) for rows in cuts.batches()])
    return cuts.join(map(fitted, cuts.batches()), weights)
