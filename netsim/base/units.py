"""Quantities as people write them: `10ms`, `100Mbps`, `2GB`. A bare number is in the base unit."""

from __future__ import annotations

import re
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainSerializer, WithJsonSchema

from netsim.base.errors import suggest

SECOND = 10**9  # the clock counts nanoseconds
_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*(\D*?)\s*")
_PREFIXES = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}


@dataclass(frozen=True)
class Dimension:
    example: str
    units: dict[str, float]  # in rising order; these are written
    synonyms: dict[str, float]  # these are only read

    def parse(self, value: object) -> object:
        if isinstance(value, Real) and not isinstance(value, bool):
            return value
        match = _QUANTITY.fullmatch(value) if isinstance(value, str) else None
        if not match:
            raise ValueError(f"{value!r} is not a quantity such as {self.example}")
        number, unit = match.groups()
        scale = {"": 1, **self.units, **self.synonyms}.get(unit)
        if scale is None:
            raise ValueError(f"unknown unit in {value!r}; {suggest(unit, self.units)}")
        return float(Decimal(number) * Decimal(str(scale)))

    def exact(self, value: float) -> str:
        """Text that parses back to `value`."""
        unit = self._unit_for(value)
        return f"{(Decimal(str(value)) / Decimal(str(self.units[unit]))).normalize():f}{unit}"

    def show(self, value: float) -> str:
        """Three significant figures, for a report."""
        unit = self._unit_for(float(f"{value:.3g}"))
        return f"{float(f'{value / self.units[unit]:.3g}'):g} {unit}"

    def _unit_for(self, value: float) -> str:
        fitting = [unit for unit, scale in self.units.items() if scale <= (value or 1)]
        return fitting[-1] if fitting else next(iter(self.units))

    def field(self) -> Any:
        schema = {"type": ["string", "number"], "examples": [self.example]}
        return BeforeValidator(self.parse), PlainSerializer(self.exact), WithJsonSchema(schema)


def _prefixed(unit: str) -> dict[str, float]:
    return {prefix + unit: scale for prefix, scale in _PREFIXES.items()}


def _micro(unit: str) -> dict[str, float]:
    return {f"\N{MICRO SIGN}{unit}": 1e-6, f"\N{GREEK SMALL LETTER MU}{unit}": 1e-6}


TIME = Dimension(
    "10ms",
    {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1},
    {**_micro("s"), "min": 60, "h": 3600, "d": 86400},
)
RATE = Dimension("100Mbps", _prefixed("bps"), {"Kbps": 1e3, **_prefixed("bit/s")})
SIZE = Dimension("2GB", _prefixed("B"), {"KB": 1e3, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30})
SPEED = Dimension("1GFLOP/s", _prefixed("FLOP/s"), _prefixed("FLOPS"))
POWER = Dimension("52mW", {"nW": 1e-9, "uW": 1e-6, "mW": 1e-3, "W": 1}, _micro("W"))
ENERGY = Dimension(
    "20J",
    {"pJ": 1e-12, "nJ": 1e-9, "uJ": 1e-6, "mJ": 1e-3, "J": 1, "kJ": 1e3},
    {**_micro("J"), "mWh": 3.6, "Wh": 3600},
)
LENGTH = Dimension("30m", {"cm": 1e-2, "m": 1, "km": 1e3}, {})
VELOCITY = Dimension("1.5m/s", {"m/s": 1}, {"km/h": 1 / 3.6})

# Ten years: the fused engine packs a time into 62 bits.
Duration = Annotated[float, Field(ge=0, le=3.2e8), *TIME.field()]
"""The type of a key that takes a time, such as `10ms`. The field holds seconds."""
Rate = Annotated[float, Field(ge=1), *RATE.field()]
Size = Annotated[float, Field(gt=0), *SIZE.field()]
"""The type of a key that takes a size, such as `2GB`. The field holds bytes."""
Speed = Annotated[float, Field(gt=0), *SPEED.field()]
Power = Annotated[float, Field(ge=0), *POWER.field()]
Joules = Annotated[float, Field(ge=0), *ENERGY.field()]
Length = Annotated[float, Field(ge=0), *LENGTH.field()]
Velocity = Annotated[float, Field(ge=0), *VELOCITY.field()]


def _percent(value: object) -> object:
    if isinstance(value, str) and value.strip().endswith("%"):
        return float(value.strip()[:-1]) / 100
    return value


_Share = Annotated[float, Field(ge=0, le=1)]
_Percentage = Annotated[str, Field(pattern="%$")]
Probability = Annotated[
    _Share, BeforeValidator(_percent, json_schema_input_type=_Share | _Percentage)
]
Count = Annotated[int, Field(ge=1)]
"""The type of a key that takes a whole number from 1 up."""


def nanoseconds(seconds: float) -> int:
    return round(float(seconds) * SECOND)  # a narrow numpy number would overflow
