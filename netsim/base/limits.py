"""Stated limits, set well above real use. Input past them is refused before any work is done."""

from __future__ import annotations

import psutil

from netsim.base.errors import InputError

SCENARIO_BYTES = 2_000_000
SCENARIO_VALUES = 500_000  # with YAML aliases expanded
SCENARIO_DEPTH = 32
SITES = 100_000
LINKS = 5_000_000  # directed
SWEEP_CELLS = 10_000


def at_most(limit: int, count: float, what: str, *key: str) -> None:
    if count > limit:
        raise InputError(f"{count:,.0f} {what} is past the limit of {limit:,}", *key)


def fit_in_memory(needed: float, what: str, *key: str) -> None:
    """Refuse work whose `needed` bytes are more than this machine has."""
    total = psutil.virtual_memory().total
    if needed > total:
        raise InputError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, "
            f"and this machine has {total / 1e9:,.1f} GB",
            *key,
        )
