"""Sites as settings and files name them."""

from __future__ import annotations

import re
from collections.abc import Collection
from decimal import Decimal
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, WithJsonSchema


def _site_name(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, int | str | tuple):
        raise ValueError(f"a site's name is a whole number or text; put {value!r} in quotes")
    return value


SiteName = Annotated[
    Any, AfterValidator(_site_name), WithJsonSchema({"type": ["integer", "string"]})
]
Pair = tuple[SiteName, SiteName]

_WHOLE = re.compile(r"0|[1-9]\d{0,17}", re.ASCII)
_AS_A_FLOAT = re.compile(r"(0|[1-9]\d{0,17})\.0+|\d\.\d+[eE]\+\d\d", re.ASCII)


def as_sites(names: Collection[str]) -> list[Any]:
    """Names from a file as ids: numbers if all are whole numbers, or else the text as it is.

    `np.savetxt` and pandas write 1 as 1.000000000000000000e+00 and 1.0, but 07 is only a name.
    """
    if all(_WHOLE.fullmatch(name) or _AS_A_FLOAT.fullmatch(name) for name in names):
        numbers = list(map(Decimal, names))
        if all(number == int(number) for number in numbers):
            return list(map(int, numbers))
    return list(names)
