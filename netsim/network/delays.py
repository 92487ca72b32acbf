"""Latency distributions. None gives a negative delay: what falls below zero is zero."""

from __future__ import annotations

import math
from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from netsim.base.config import ScenarioPath
from netsim.base.errors import InputError
from netsim.base.plugins import Plugin
from netsim.base.units import SECOND, TIME, Duration

FLAT, NORMAL, LOGNORMAL, PARETO, REPLAY = range(5)


class Shape(NamedTuple):
    """A distribution as the compiled draw takes it. Times are in nanoseconds."""

    nominal: float  # the typical delay, on which detectors and timeouts are based
    base: float = 0  # a constant
    spread: float = 0  # plus or minus this, uniformly
    law: int = FLAT  # plus a draw from this law, whose parameters are a and b
    a: float = 0
    b: float = 0
    samples: tuple[float, ...] = ()


class Distribution(Plugin):
    family: ClassVar[str] = "latencies"

    def form(self) -> Shape:
        raise NotImplementedError


class Uniform(Distribution):
    """Equally likely anywhere from `low` to `high`."""

    kind: str = "uniform"
    low: Duration
    high: Duration

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.high < self.low:
            raise InputError("should be at least `low`", "high")
        return self

    def form(self) -> Shape:
        middle = (self.low + self.high) / 2 * SECOND
        return Shape(middle, base=middle, spread=(self.high - self.low) / 2 * SECOND)


class Normal(Distribution):
    """Gaussian."""

    kind: str = "normal"
    mean: Duration
    std: Duration

    def form(self) -> Shape:
        return Shape(self.mean * SECOND, base=self.mean * SECOND, law=NORMAL, a=self.std * SECOND)


class Lognormal(Distribution):
    """`median` times the exponential of a Gaussian of deviation `sigma`."""

    kind: str = "lognormal"
    median: Duration
    sigma: float = Field(ge=0, le=5)

    def form(self) -> Shape:
        median = self.median * SECOND
        return Shape(median * math.exp(self.sigma**2 / 2), law=LOGNORMAL, a=median, b=self.sigma)


class Pareto(Distribution):
    """Heavy-tailed: above t with probability (`minimum` / t) ** `alpha`."""

    kind: str = "pareto"
    minimum: Duration
    alpha: float = Field(gt=1)

    def form(self) -> Shape:
        least = self.minimum * SECOND
        mean = least * self.alpha / (self.alpha - 1)
        return Shape(mean, base=least, law=PARETO, a=least, b=self.alpha)


class Replay(Distribution):
    """Measured delays from a CSV file, in order. Each link starts at its own place, and wraps."""

    kind: str = "replay"
    path: ScenarioPath
    unit: str = Field("ms", pattern="^(ns|us|ms|s)$")
    column: str | None = Field(None, description="Its heading; not needed if it is the only one.")
    separator: str = ","
    decimal: str = "."
    skip_rows: int = Field(0, ge=0, description="Lines above the table.")

    def form(self) -> Shape:
        delays = self._read() * TIME.units[self.unit] * SECOND
        return Shape(delays.mean(), law=REPLAY, samples=tuple(delays))

    def _read(self) -> np.ndarray:
        import pandas as pd

        try:
            table = pd.read_csv(
                self.path,
                sep=self.separator,
                skiprows=self.skip_rows,
                header=None,
                dtype=str,
                keep_default_na=False,
            ).map(str.strip)
        except (OSError, ValueError) as error:
            raise InputError(f"can't read {self.path}: {error}", "path") from None
        table = table[(table != "").any(axis=1)]
        headings = list(table.iloc[0]) if len(table) else []
        if self.column not in headings and (self.column is not None or len(headings) != 1):
            raise InputError(
                f"{self.path} begins with {headings}; name the delays' `column`, "
                "and check `separator`, `decimal` and `skip_rows`",
                "column",
            )
        cells = table.iloc[:, headings.index(self.column) if self.column else 0]
        delays = pd.to_numeric(cells.str.replace(self.decimal, "."), errors="coerce")
        if self.column or cells.iloc[0][:1].isalpha():
            delays = delays.iloc[1:]
        bad = delays.index[~(np.isfinite(delays) & (delays >= 0))]
        if len(bad):
            row = bad[0] + 1 + self.skip_rows
            raise InputError(f"{self.path}, row {row}: {cells[bad[0]]!r} is not a delay", "path")
        if delays.empty:
            raise InputError(f"{self.path} holds no delays", "path")
        return delays.to_numpy(float)
