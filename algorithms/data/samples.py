"""The form in which every source hands over its data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

import netsim
from netsim import Setting


@dataclass(kw_only=True)
class Samples(netsim.Data):
    """Float64 rows, by site index. `local` is for training, and `held_out` only for evaluation."""

    local: Mapping[int, np.ndarray]
    held_out: Mapping[int, np.ndarray]
    dim: int
    labels: Mapping[int, np.ndarray] | None = None  # each an index into `classes`
    held_out_labels: Mapping[int, np.ndarray] | None = None
    classes: list[str] = field(default_factory=list)
    truth: np.ndarray | None = None  # the atoms that made the data
    image_shape: tuple[int, ...] | None = None  # if a sample is a picture


@dataclass(kw_only=True)
class NoisyImage(Samples):
    """Patches of `noisy`. Only evaluation sees `clean`."""

    clean: np.ndarray
    noisy: np.ndarray
    noise: float  # its standard deviation
    stride: int  # between the patches that denoising averages


def hold_out(
    setting: Setting,
    rows: Mapping[int, np.ndarray],
    labels: Mapping[int, np.ndarray] | None = None,
    **rest: object,
) -> Samples:
    """Set aside `evaluation.holdout` of each site's rows. `rest` are other fields of `Samples`."""
    train, test = {}, {}
    for index, own in rows.items():
        rng = setting.rng("holdout", setting.sites[index])
        # Rounding at random gives the right share in all, even where sites hold a row or two.
        count = int(setting.evaluation.holdout * len(own) + rng.random())
        test[index], train[index] = map(np.sort, np.split(rng.permutation(len(own)), [count]))

    def take(table: Mapping[int, np.ndarray], places: dict[int, np.ndarray]) -> dict:
        return {index: table[index][kept] for index, kept in places.items()}

    return Samples(
        local=take(rows, train),
        held_out=take(rows, test),
        dim=next(iter(rows.values())).shape[1],
        labels=None if labels is None else take(labels, train),
        held_out_labels=None if labels is None else take(labels, test),
        **rest,  # type: ignore[arg-type]
    )
