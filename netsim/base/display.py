"""Lets results show themselves in Jupyter, though they know nothing of reports."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar


class Displayed:
    views: ClassVar[Callable[[], Any]]  # set by the package: what has their `html` and `figure`

    def _repr_html_(self) -> str:
        return Displayed.views().html(self)
