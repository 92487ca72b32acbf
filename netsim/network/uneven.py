"""Rates and speeds that differ from site to site: drawn from a distribution, or from a table."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from netsim.base import seeds
from netsim.base.config import ScenarioPath
from netsim.base.errors import InputError
from netsim.base.plugins import Plugin
from netsim.base.units import Dimension
from netsim.files.tables import TableFormat
from netsim.graphs.names import as_sites
from netsim.graphs.topology import SiteId


class Spread(Plugin):
    """A value for each site, in the unit of the key that it stands under.

    A site's draw depends only on the seed, that key and the site's name.
    """

    family: ClassVar[str] = "spreads"

    def values(self, ids: Sequence[SiteId], key: str, unit: Dimension, seed: int) -> np.ndarray:
        raise NotImplementedError

    def _positive(self, name: str, unit: Dimension) -> float:
        try:
            value: Any = unit.parse(getattr(self, name))
        except ValueError as error:
            raise InputError(str(error), name) from None
        if value <= 0:
            raise InputError("should be above zero", name)
        return float(value)


def by_site(
    given: float | Spread | None, ids: Sequence[SiteId], key: str, unit: Dimension, seed: int
) -> np.ndarray:
    """What the setting `key` comes to at each site, with 0 where there is none."""
    if not isinstance(given, Spread):
        return np.full(len(ids), given or 0.0, float)
    try:
        return np.maximum(1.0, given.values(ids, key, unit, seed))
    except InputError as error:
        raise error.under(key) from None


def _quantiles(ids: Sequence[SiteId], key: str, seed: int) -> np.ndarray:
    return np.array([((seeds.key(seed, key, site) >> 12) + 0.5) / 2**52 for site in ids])


class UniformSpread(Spread):
    """Equally likely anywhere from `low` to `high`."""

    kind: str = "uniform"
    low: float | str = Field(description="The least value, such as 1Mbps.")
    high: float | str = Field(description="The greatest value.")

    def values(self, ids: Sequence[SiteId], key: str, unit: Dimension, seed: int) -> np.ndarray:
        low, high = self._positive("low", unit), self._positive("high", unit)
        if high < low:
            raise InputError("should be at least `low`", "high")
        return low + (high - low) * _quantiles(ids, key, seed)


class LognormalSpread(Spread):
    """`median` times the exponential of a Gaussian of deviation `sigma`."""

    kind: str = "lognormal"
    median: float | str = Field(description="Half of all sites have less.")
    sigma: float = Field(ge=0, le=5, description="The deviation of the value's logarithm.")

    def values(self, ids: Sequence[SiteId], key: str, unit: Dimension, seed: int) -> np.ndarray:
        normal = np.array(list(map(NormalDist().inv_cdf, _quantiles(ids, key, seed).tolist())))
        return self._positive("median", unit) * np.exp(self.sigma * normal)


class TabledSpread(TableFormat, Spread):
    """A table with a column `site`, and a row for each site. Other rows are left aside.

    A cell may have a unit. A bare number is in bits or FLOP a second.
    """

    kind: str = "table"
    path: ScenarioPath = Field(description="The table's file.")
    column: str | int | None = Field(
        None, description="Its heading, or its number from 1; by default the name of the key."
    )

    def values(self, ids: Sequence[SiteId], key: str, unit: Dimension, seed: int) -> np.ndarray:
        table = self.read_table(self.path)
        column = table.find(key if self.column is None else self.column)
        values = table.numbers([column], units=unit.units | unit.synonyms)[:, 0]
        rows: dict[str, int] = {}
        for row, site in enumerate(as_sites(table.names("site"))):
            if rows.setdefault(str(site), row) != row:
                where = table.place(row, table.find("site"))
                raise InputError(f"{where}: site {site!r} already has a row")
            if values[row] < 1:
                found = f"{values[row]:g} is too small; give a value such as {unit.example}"
                raise InputError(f"{table.place(row, column)}: {found}")
        for site in ids:
            if str(site) not in rows:
                raise InputError(f"{self.path} has no row for site {site!r}")
        return values[[rows[str(site)] for site in ids]]
