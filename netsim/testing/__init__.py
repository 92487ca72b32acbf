"""Tools for testing a protocol against a bad network, and the pytest plug-in that offers them.

pytest loads this module in every run, wherever netsim is installed, so all else is imported on
first use.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from netsim.testing.determinism import assert_deterministic
    from netsim.testing.harness import Network
    from netsim.testing.search import Counterexample, replay, search_faults

__all__ = [
    "Counterexample",
    "Network",
    "assert_deterministic",
    "network",
    "replay",
    "search_faults",
]
_HOMES = {
    "Counterexample": "search",
    "Network": "harness",
    "assert_deterministic": "determinism",
    "replay": "search",
    "search_faults": "search",
}


@pytest.fixture
def network() -> Iterator[Network]:
    """An emulated network: start sites, advance time, inject faults and read the ledger."""
    from netsim.testing.harness import Network

    with Network() as emulated:
        yield emulated


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
