"""The `split:` block: how the rows of one data set are dealt out among sites."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from pydantic import Field, model_validator

from netsim import Config, InputError, Setting


class Split(Config):
    """How one data set is dealt out. A site that gets nothing still takes part in the network."""

    kind: Literal["even", "unequal", "by_class", "dirichlet"] = Field(
        "even",
        description="`even` gives equal random shares, and `unequal` shares of random size. "
        "`by_class` gives each site as few classes as it can. `dirichlet` gives it a share of "
        "random size of each class.",
    )
    alpha: float = Field(
        1.0,
        gt=0,
        description="The Dirichlet parameter for shares of random size. At 0.1 a few sites hold "
        "nearly everything, and at 100 shares are almost equal.",
    )

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, block: Any) -> Any:
        return {"kind": block} if isinstance(block, str) else block

    def deal(self, setting: Setting, count: int, labels: np.ndarray | None) -> list[np.ndarray]:
        """The numbers of each site's rows."""
        return _placed(
            setting, self._shares(_holders(setting), count, labels, setting.rng("split"))
        )

    def deal_by_lot(
        self, setting: Setting, lots: np.ndarray, labels: np.ndarray | None, classes: int
    ) -> list[np.ndarray]:
        """The same, but each row's site follows from its own lot and label, and from no other's."""
        sites = _holders(setting)
        if self.kind in ("even", "unequal"):
            labels, classes = np.zeros(len(lots), int), 1
        elif labels is None:
            raise InputError(f"a {self.kind} split needs data with labels", "split")
        if self.kind in ("even", "by_class"):
            homes = ((labels + lots) / classes * sites).astype(int)
        else:
            ends = setting.rng("split").dirichlet(np.full(sites, self.alpha), classes).cumsum(1)
            homes = np.zeros(len(lots), int)
            for label, own in enumerate(ends):
                homes[labels == label] = np.searchsorted(own[:-1], lots[labels == label])
        return _placed(setting, [np.flatnonzero(homes == site) for site in range(sites)])

    def _shares(
        self, sites: int, count: int, labels: np.ndarray | None, rng: np.random.Generator
    ) -> list[np.ndarray]:
        order = rng.permutation(count)

        def unevenly(rows: np.ndarray) -> list[np.ndarray]:
            shares = rng.dirichlet(np.full(sites, self.alpha))
            return np.split(rows, np.rint(np.cumsum(shares[:-1]) * len(rows)).astype(int))

        if self.kind == "even" or not count:
            return np.array_split(order, sites)
        if self.kind == "unequal":
            return unevenly(order)
        if labels is None:
            raise InputError(f"a {self.kind} split needs data with labels", "split")
        if self.kind == "by_class":
            return np.array_split(order[np.argsort(labels[order], kind="stable")], sites)
        by_class = [unevenly(order[labels[order] == label]) for label in np.unique(labels)]
        return [rng.permutation(np.concatenate(own)) for own in zip(*by_class, strict=True)]


def _holders(setting: Setting) -> int:
    return len(setting.sites) - len(setting.without_data)


def _placed(setting: Setting, shares: list[np.ndarray]) -> list[np.ndarray]:
    for index in sorted(setting.without_data):
        shares.insert(index, np.arange(0))
    return shares
