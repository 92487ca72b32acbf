"""The task of representing samples by a model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

import netsim
from algorithms.coding.atoms import disagreement, distance, recovery, unit
from algorithms.data.rows import Rows
from algorithms.data.samples import NoisyImage, Samples
from algorithms.models.model import Model
from algorithms.models.sums import Parameters
from algorithms.tasks import pictures
from algorithms.tasks.denoising import denoise, psnr
from algorithms.tasks.doubts import doubts
from algorithms.tasks.home import AtHome, parameters_in
from algorithms.tasks.meanings import MEANINGS
from algorithms.tasks.shaped import shaped
from netsim import Chart, InputError, Mean, Result, Setting, Snapshot

MOST_TRAINING_ROWS = 20_000  # at a site, behind the final `paper_error` of a batched learner


class Representation(AtHome):
    """`site.data` is the site's samples, as rows. The learner's `model` scores the result.

    They are one float64 array, or `Rows` for a learner that sets `batched`.
    """

    meanings = MEANINGS
    higher_is_better: ClassVar[frozenset[str]] = frozenset({"recovery", "accuracy", "psnr"})
    data: Samples
    _distance = staticmethod(distance)

    def __init__(self, data: netsim.Data, algorithm: Any, setting: Setting) -> None:
        if not isinstance(data, Samples):
            raise InputError("a dictionary learner needs a source that gives `Samples`", "data")
        super().__init__(data, algorithm, setting)
        self.dim = data.dim
        self.model: Model = algorithm.model
        if isinstance(data, NoisyImage):
            self.headline = "psnr"  # type: ignore[misc]
        self._batched = getattr(algorithm, "batched", False)
        self.training_samples = sum(len(self._own(index)) for index in setting.hosted)

    def _own(self, index: int) -> Rows | np.ndarray:
        return self.data.rows(index) if self._batched else self.data.local[index]

    def site_data(self, index: int) -> Any:
        return self._shaped(self._own(index))

    def pooled_data(self) -> Any:
        if self._batched and len(self.setting.hosted) == len(self.setting.sites):
            return self._shaped(Rows.joined([self.data.rows(i) for i in self.setting.hosted]))
        return self._shaped(super().pooled_data())

    def _shaped(self, rows: Rows | np.ndarray) -> Rows | np.ndarray:
        wanted = getattr(self.algorithm, "shaped", False)
        return shaped(rows, self.data.cut_shape) if wanted else rows

    def evaluate(self, snapshot: Snapshot) -> dict[str, float | Mean]:
        metrics = super().evaluate(snapshot)
        atoms = {index: state["dictionary"] for index, state in snapshot.states.items()}
        if not all(np.isfinite(own).all() for own in atoms.values()):
            return {**metrics, "error": np.nan}
        scored = {index: parameters_in(snapshot.states[index]) for index in snapshot.scored}
        # Sites often hold the very same arrays, which are then scored once.
        names = [(id(atoms[index]), own.usage.tobytes()) for index, own in scored.items()]
        sharing = Counter(names)
        distinct = list(dict(zip(names, scored.values(), strict=True)).values())
        held_out = self._held_out if snapshot.final else self._held_out_subset
        squares, count, usage = 0.0, 0, np.zeros((len(distinct), len(distinct[0].directions)))
        for rows in held_out.batches():
            count += len(rows) - np.isnan(rows).all(axis=1).sum()
            for own, sites, used in zip(distinct, sharing.values(), usage, strict=True):
                codes = self.model.encode(rows, own)
                squares += sites * codes.errors().sum()
                used += codes.pull()[1] if snapshot.final else 0
        found: dict[str, float | Mean] = {
            "error": Mean(squares, count * len(scored)),
            "paper_error": self._paper_error(scored, snapshot.final),
        }
        if snapshot.final:  # they are counted once all machines have added theirs
            found["unused_atoms"] = Mean(usage.repeat([*sharing.values()], axis=0), 1)
        if self.data.truth is not None:
            shares = [recovery(own.directions, self.data.truth) for own in distinct]
            found["recovery"] = float(np.average(shares, weights=[*sharing.values()]))
        if snapshot.final and isinstance(data := self.data, NoisyImage):
            some = Counter(names[: self.setting.evaluation.sites])
            restored = (denoise(data, self.model, own) for own in distinct[: len(some)])
            psnrs = [psnr(image, data.clean) for image in restored]
            found["psnr"] = float(np.average(psnrs, weights=[*some.values()]))
            found["noisy_psnr"] = psnr(data.noisy, data.clean)
        found["disagreement"] = disagreement(list(atoms.values()))
        if snapshot.down:
            stale = [state["dictionary"] for state in snapshot.down.values()]
            found["disagreement_with_crashed"] = disagreement([*atoms.values(), *stale])
        if snapshot.centralized:
            centralized = unit(snapshot.centralized["dictionary"])
            if centralized.shape == distinct[0].directions.shape:
                apart = (self._distance(centralized, own.directions) for own in distinct)
                found["distance_to_centralized"] = max(apart)
        return found | metrics

    def summarize(self, metrics: dict[str, Any]) -> dict[str, float]:
        if "unused_atoms" in metrics:
            metrics["unused_atoms"] = (metrics["unused_atoms"] == 0).sum(axis=1).mean()
        return metrics

    def _paper_error(self, scored: dict[int, Parameters], final: bool) -> Mean:
        """The mean norm of the residual of sites' own training samples, over the dimension."""
        norms = [
            np.sqrt(self.model.encode(rows, own).errors())
            for index, own in scored.items()
            if index in self.setting.hosted
            for rows in self._scored_training_rows(index, final).batches()
        ]
        return Mean(sum(map(np.sum, norms)) / self.dim, sum(map(len, norms)))

    def _scored_training_rows(self, index: int, final: bool) -> Rows:
        rows = Rows.of(self._own(index))
        if not final:  # evenly spread, since a picture's top is not like the rest of it
            count = min(len(rows), self.setting.evaluation.samples)
            return rows.take(np.arange(count) * len(rows) // max(count, 1))
        # Coding them all could take far longer than learning from some of them did.
        step = 1 + len(rows) // MOST_TRAINING_ROWS if self._batched else 1
        return rows.take(slice(None, None, step))

    @cached_property
    def _held_out(self) -> Rows:
        return Rows.joined([self.data.held_out_rows(index) for index in self.setting.hosted])

    @cached_property
    def _held_out_subset(self) -> Rows:
        return Rows.of(self._held_out[for_curves(self.setting, len(self._held_out))])

    def arrays(self, states: Sequence[dict[str, Any] | None]) -> dict[str, np.ndarray]:
        nothing = np.full((self.model.size, self.dim), np.nan)
        arrays = super().arrays(states) | self.data.preparation.arrays()
        found = arrays.pop("dictionary", None)
        arrays["dictionaries"] = np.array([nothing] * len(states)) if found is None else found
        if self.data.image_shape:
            arrays["image_shape"] = np.array(self.data.image_shape)
        if isinstance(data := self.data, NoisyImage):
            usable = (own for own in states if own and np.isfinite(own["dictionary"]).all())
            if state := next(usable, None):
                arrays["clean_image"], arrays["noisy_image"] = data.clean, data.noisy
                arrays["denoised_image"] = denoise(data, self.model, parameters_in(state))
        return arrays

    def doubts(self, arrays: Mapping[str, np.ndarray], sites: Sequence[int]) -> Iterable[str]:
        usage = arrays.get("usage", np.zeros((len(arrays["dictionaries"]), 0)))
        finished = [Parameters(arrays["dictionaries"][index], usage[index]) for index in sites]
        return doubts(self.model, finished, self.data, self.setting, self.fits_rows)

    @property
    def fits_rows(self) -> bool:
        """Whether the model is meant to fit the rows as the data holds them."""
        return True

    @classmethod
    def figures(cls, result: Result) -> Iterable[Chart]:
        return [*pictures.denoising_charts(result), *pictures.atom_charts(result)]


def for_curves(setting: Setting, count: int) -> np.ndarray:
    """Which of so many held-out rows a curve's points are scored on."""
    most = len(setting.hosted) / len(setting.sites) * setting.evaluation.samples
    return setting.rng("curve").permutation(count)[: max(1, round(most))]
