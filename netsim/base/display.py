"""Lets results show themselves in Jupyter, though they know nothing of reports."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

views: Callable[[], Any]  # the package sets it, to give whatever has `html` and `figure`


class Displayed:
    def _repr_html_(self) -> str:
        return views().html(self)  # noqa: F821
