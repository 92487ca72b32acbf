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
from algorithms.use.long_gaps import levelled
from algorithms.use.noise import estimate_noise, tempered
from algorithms.use.trained import Coding, Trained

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
        return estimate_noise(cuts, self._coder(self.coding))

    def denoise(self, cuts: np.ndarray | Cuts, noise: float | None) -> np.ndarray:
        """The whole with less noise, and with its gaps filled."""
        noise = noise if self.heeds_noise else None
        self._used = coder = self._coder(self.coding, noise)
        is_filter = isinstance(coder, Likeliest)  # which removes no more than the noise
        if not isinstance(cuts, Cuts):
            fits = coder.reconstruct(cuts)
            return tempered(cuts, fits, noise, coder) if noise and not is_filter else fits
        if noise and is_filter:
            first = denoise(replace(cuts, whole=self.fill(cuts)), coder)
            return refined(cuts, first, noise, self.center)
        denoised = replace(cuts, whole=denoise(cuts, coder))
        whole = _filled(denoised, self._for_holes())  # any gaps that are wider than a cut
        return tempered(cuts.whole, whole, noise) if noise else whole

    def fill(self, cuts: np.ndarray | Cuts) -> np.ndarray:
        """The whole with its gaps filled, and all else as it was."""
        holes = in_stretches(np.isnan(cuts.whole if isinstance(cuts, Cuts) else cuts.T))
        coder = self._used
        overshoots = isinstance(cuts, Cuts) or not getattr(coder, "nonnegative", False)
        if isinstance(coder, Likeliest):  # a rough filling misses what a hole hides
            coder = replace(coder, noise=0, tries=None if holes else coder.tries)
        elif holes and overshoots and self.coding == Coding():
            coder = self._used = self._for_holes()
        if not isinstance(cuts, Cuts):
            return np.where(np.isnan(cuts), coder.reconstruct(cuts), cuts)
        return _filled(cuts, coder, holes and isinstance(coder, Likeliest))

    def _coder(self, coding: Coding, noise: float | None = None) -> Coder:
        if self._pursues:
            coding = coding.model_copy(update={"coder": coding.coder or "ormp"})
        return self.trained.coder(coding, self.center, noise)

    def _for_holes(self) -> Coder:
        """The lasso would shrink a cut's level with the rest, so that is left free."""
        if not self._pursues:
            return self._coder(Coding())
        lasso = self._coder(FOR_HOLES)
        if self.center:
            return lasso
        atoms = unit(lasso.atoms - lasso.atoms.mean(axis=1, keepdims=True))
        return replace(lasso, atoms=atoms, center=True)

    @property
    def _pursues(self) -> bool:
        return isinstance(self.trained.model.coder(self.trained.parameters), Pursuit)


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


def _filled(cuts: Cuts, coder: Coder, gradually: bool = False) -> np.ndarray:
    """As `inpaint`, once the depths of a signal's long gaps are seen to."""
    fill = partial(inpaint, coder=coder, gradually=gradually)
    return fill(levelled(cuts, fill))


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
